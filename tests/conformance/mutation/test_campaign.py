from kernspec.conformance.check.suite import Settings
from kernspec.conformance.mutation.campaign import Verdict, findings
from kernspec.conformance.mutation.score import Score

REVERSE = """
name: reverse
inputs: {x: "int32[n]"}
outputs: {y: "int32[n]"}
requires: [n <= 64]
reference: y = x[::-1]
kernel: {template: kernel.cu.j2, grid: 1, block: 64}
tests:
  equivalent:
    n >= 0 -> true: a length is never negative
    a < b -> a <= b: no longer in the kernel
"""
KERNEL = """
{{ signature }} {
  __shared__ int row[60 + 4];
  const int i = threadIdx.x;
  if (i < n) row[i] = *(x + i);
  __syncthreads();
  if (i < n) y[i] = row[n - 1 - i];
  if (n >= 0) __syncthreads();
}
"""


def test_faults_are_caught_listed_or_excused(spec_of):
    spec = spec_of(REVERSE, KERNEL)
    score = Score(spec, findings(spec, Settings("cpu", cases=3)))
    verdicts = {(each.where[-1], each.mutant.change): each.verdict for each in score.findings}
    assert verdicts["5", "__syncthreads() -> void()"] is Verdict.CAUGHT
    assert verdicts["2", "60 + 4 -> 60 - 4"] is Verdict.CAUGHT  # in a constant, so compiled alone
    assert verdicts["4", "x + i -> x - i"] is Verdict.CAUGHT
    assert {each.where[-1] for each in score.survivors} == {"7"}  # a line that does nothing
    assert [each.mutant.name for each in score.equivalents] == ["reverse_kernel: if: n >= 0 -> true"]
    assert score.unused_equivalents == ["a < b -> a <= b"]
    assert score.caught + len(score.survivors) + 1 == len(score.findings)


def test_the_shards_share_out_the_mutants(spec_of):
    spec = spec_of(REVERSE, KERNEL)
    whole, *shards = (findings(spec, Settings("cpu", cases=1), *each) for each in [(0, 1), (0, 2), (1, 2)])
    assert all(shards)
    assert sorted(map(repr, whole)) == sorted(map(repr, shards[0] + shards[1]))
