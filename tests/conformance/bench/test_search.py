import pytest

from kernspec import KernspecError
from kernspec.conformance.bench.search import RejectedError, search

SMALL = {"a": (1, 2, 3), "b": (1, 2)}
LARGE = dict.fromkeys("abcd", (1, 2, 3, 4, 5))


def passes(knobs):
    pass


def bowl(knobs):
    """Least with every knob at 3; the default of each is 1."""
    return [10 + sum((knobs.get(name, 1) - 3) ** 2 for name in "abcd")]


def test_a_small_space_is_searched_whole():
    finding = search(SMALL, lambda knobs: [5 if knobs == {"a": 3, "b": 2} else 10], passes)
    assert finding.winner.knobs == {"a": 3, "b": 2}
    assert (finding.default.microseconds, finding.winner.microseconds) == ([10], [5])
    assert len(finding.attempts) == 6


def test_a_large_space_is_descended_one_knob_at_a_time():
    finding = search(LARGE, bowl, passes)
    assert finding.winner.knobs == dict.fromkeys("abcd", 3)
    assert len(finding.attempts) < 50


@pytest.mark.parametrize("offered", [SMALL, LARGE])
def test_a_setting_that_fails_conformance_never_wins(offered):
    def test(knobs):
        if knobs.get("a") == 3:
            raise RejectedError("wrong at size 1")

    finding = search(offered, bowl, test)
    assert finding.winner.knobs["a"] == 2
    assert {each.knobs["a"] for each in finding.attempts if each.rejection == "wrong at size 1"} == {3}


def test_a_setting_that_cannot_run_is_passed_over():
    def time(knobs):
        if knobs.get("b") == 2:
            raise RejectedError("does not compile")
        return bowl(knobs)

    assert search(SMALL, time, passes).winner.knobs == {"a": 3, "b": 1}


def test_a_gain_within_the_noise_keeps_the_defaults():
    assert search(SMALL, lambda knobs: [9.9 if knobs else 10], passes).winner.knobs == {}


def test_a_lucky_time_must_repeat():
    lucky = [[5]]
    finding = search(SMALL, lambda knobs: lucky.pop() if knobs and lucky else [10], passes)
    assert finding.winner.knobs == {}


def test_a_short_workload_counts_as_much_as_a_long_one():
    times = {None: [2, 1000], 1: [4, 800], 2: [1, 1100]}
    assert search({"a": (1, 2)}, lambda knobs: times[knobs.get("a")], passes).winner.knobs == {"a": 2}


def test_defaults_that_fail_end_the_search():
    def time(knobs):
        raise RejectedError("y is wrong")

    with pytest.raises(KernspecError, match=r"default knobs fail.*y is wrong"):
        search(SMALL, time, passes)
