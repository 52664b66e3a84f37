"""The checker finds a race exactly when no chain of synchronisation leads from a write to a read."""

import random

import numpy as np

from kernspec.runtime.cpu import KernelFault

WRITE, READ, BARRIER, MEET, SIGNAL, WAIT = range(1, 7)
SOURCE = """
KERNEL obey(const unsigned* script, int* flags, int* data, int steps) {
  for (int step = 0; step < steps; ++step) {
    const unsigned* order = script + 2 * ((step * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x);
    if (order[0] == 1) data[0] = 1;
    if (order[0] == 2) data[1] = data[0];
    if (order[0] == 3) __syncthreads();
    if (order[0] == 4) __syncwarp(order[1]);
    if (order[0] == 5) atomicExch(flags + step, 1);
    if (order[0] == 6) while (!((volatile int*)flags)[step]) {}
  }
}
"""
BLOCKS, THREADS, STEPS = 2, 64, 14
ACTORS = [(block, thread) for block in range(BLOCKS) for thread in (0, 1, 2, 32, 33)]


def draw(rng):
    """A script with one write and a later read, and whether the reader has heard of the write."""
    script = np.zeros((STEPS, BLOCKS, THREADS, 2), np.uint32)
    written_at, informed = rng.randrange(3), set()
    for step in range(STEPS - 1):
        block, thread = actor = rng.choice(ACTORS)
        if step == written_at:
            script[step, block, thread], informed = (WRITE, 0), {actor}
            continue
        kind = rng.choice([BARRIER, MEET, MEET, MEET, SIGNAL, SIGNAL, SIGNAL])
        if kind == SIGNAL:
            other = rng.choice([each for each in ACTORS if each != actor])
            script[step, block, thread, 0], script[(step, *other, 0)] = SIGNAL, WAIT
            informed |= {other} if actor in informed else set()
            continue
        lanes = rng.choice([range(32), (0, 1), (1, 2), (0, 2)])
        threads = range(THREADS) if kind == BARRIER else [thread // 32 * 32 + lane for lane in lanes]
        script[step, block, threads] = kind, sum(1 << lane for lane in lanes)
        group = {(block, each) for each in threads}
        informed |= group if group & informed else set()
    reader = rng.choice(ACTORS)
    script[(-1, *reader, 0)] = READ
    return script, reader in informed


def test_random_synchronisation_is_judged_as_by_following_who_has_heard(kernels):
    run, rng, verdicts = kernels(SOURCE, checked=True, cooperative=True).run, random.Random(0), []
    for case in range(400):
        script, is_ordered = draw(rng)
        try:
            run("obey", BLOCKS, THREADS, script, np.zeros(STEPS, np.int32), np.zeros(2, np.int32), STEPS)
            verdicts.append(None)
        except KernelFault as fault:
            verdicts.append(fault.kind)
        assert verdicts[-1] == (None if is_ordered else "race"), f"case {case}"
    assert min(verdicts.count(None), verdicts.count("race")) > 80
