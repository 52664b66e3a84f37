import pytest

from kernspec.codegen.ir import integers, reductions
from kernspec.codegen.ir.combiners import SUM
from kernspec.codegen.ir.effects import Formula, Store
from kernspec.codegen.ir.kernel_effects import (
    Barrier,
    Collect,
    Leave,
    Publish,
    Repeat,
    Shared,
    State,
    When,
    merge_in_block,
)
from kernspec.codegen.ir.nodes import (
    ONE,
    TRUE,
    ZERO,
    All,
    BlockIndex,
    Index,
    IndexValue,
    Product,
    Run,
    ThreadIndex,
    constant,
)
from kernspec.codegen.ir.tensors import Tensor, read
from kernspec.codegen.ir.verifier import MalformedError, verify_formula, verify_kernel
from kernspec.codegen.model.dtypes import FLOAT32, INT64

ROW, STEP = Index("row", constant(8)), Index("step", constant(8), Run.LOOP)
X = Tensor("x", INT64, (constant(8),))
TOTAL = State(reductions.Reduce(SUM, (STEP,), (constant(8), TRUE, ONE, IndexValue(STEP)), INT64, None))
ARRAY = Shared(TOTAL)
WRITE, WAIT, READ = Publish(ARRAY), Barrier("why"), Collect(ARRAY, constant(2))
SOME_THREADS, SOME_BLOCKS = (integers.less(each, ONE) for each in (ThreadIndex(64), BlockIndex()))


def storing(value=ONE, position=(ZERO,), active=TRUE, over=(ROW,)):
    return Formula(over, (Store(X, position, value, active),))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (storing(constant(1.5, FLOAT32)), "float32 is stored to x"),
        (storing(position=(ZERO, ZERO)), "has 2 indices"),
        (storing(active=ONE), "a bool condition"),
        (storing(IndexValue(ROW), over=()), "outside its loop"),
        (
            storing(Product(ONE, constant(2.0, FLOAT32), INT64)),
            r"should be int64:\n%0: int64 = product\(1, 2.0\)",
        ),
        (storing(active=All([TRUE, ONE])), "should be bool"),
        (storing(ThreadIndex(32)), "belongs to a thread"),
    ],
)
def test_a_malformed_formula_is_refused(formula, words):
    verify_formula(storing(read(X, [IndexValue(ROW)])))
    with pytest.raises(MalformedError, match=words):
        verify_formula(formula)


@pytest.mark.parametrize(
    "effects",
    [
        merge_in_block([TOTAL], constant(256)),
        [When(SOME_BLOCKS, (WRITE, WAIT, READ))],
        [Repeat((STEP,), constant(8), (Barrier("why", between=STEP), WRITE, WAIT, READ))],
    ],
)
def test_shared_memory_passes_with_its_barriers_and_not_with_one_less(effects):
    verify_kernel(effects)
    for position, effect in enumerate(effects):
        if isinstance(effect, Barrier):
            with pytest.raises(MalformedError):
                verify_kernel(effects[:position] + effects[position + 1 :])


@pytest.mark.parametrize(
    ("effects", "words"),
    [
        ([WRITE, READ], "is read with no write and barrier"),
        ([WAIT, READ], "is read with no write and barrier"),
        ([WRITE, When(SOME_BLOCKS, (WAIT,)), READ], "is read with no write and barrier"),
        ([Repeat((STEP,), constant(8), (WRITE, WAIT, READ))], "no barrier since it was read"),
        ([WRITE, Repeat((STEP,), constant(8), (Barrier("why", between=STEP), READ))], "is read with no"),
        ([Leave(SOME_THREADS), WAIT], "may not reach a barrier"),
        ([When(SOME_THREADS, (WAIT,))], "may not reach a barrier"),
        ([Leave(integers.less(read(X, [ZERO]), ONE))], "has not been given to a thread"),
    ],
)
def test_a_malformed_kernel_is_refused(effects, words):
    with pytest.raises(MalformedError, match=words):
        verify_kernel(effects)
