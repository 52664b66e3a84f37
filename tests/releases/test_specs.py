"""A spec from a release still checks, and gives the results that it gave."""

import json

import pytest

from kernspec.cli import main
from tests.releases.kept import every_call

CALLS = every_call()


def run(*words):
    with pytest.raises(SystemExit) as end:
        main(list(map(str, words)))
    return end.value.code


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_a_recorded_call_gives_the_same_results(call):
    call.check(call.run(call.load(), call.tensors()))


@pytest.mark.parametrize("call", [each for each in CALLS if not each.is_built_in], ids=str)
def test_a_kept_spec_passes_check(call):
    assert run("check", call.release / call.spec) == 0


def test_a_mutant_that_a_spec_lists_as_equivalent_is_still_excused(release, capsys):
    run("test", release / "specs/clip.yaml", "--mutate", "--json")
    (score,) = json.loads(capsys.readouterr().out)
    assert score["equivalent"] > 0
    assert score["unused_equivalents"] == []
