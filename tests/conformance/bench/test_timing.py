import pytest

from kernspec.conformance.bench import timing


@pytest.mark.parametrize(("cost", "calls"), [(0.5, timing.MOST_CALLS), (35, 60), (5000, timing.ROTATED_SETS)])
def test_the_time_is_the_median_replay_over_its_calls(cost, calls):
    recorded = []

    def record(count):
        recorded.append(count)
        return lambda: count * cost

    def clock(replay, replays):
        return [replay()] if replays == 1 else [0, 1e9, *(replay() for _ in range(replays - 2))]

    assert timing.microseconds_per_call(record, clock) == cost
    assert recorded[-1] == calls
