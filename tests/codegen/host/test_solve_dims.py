from kernspec.codegen.host.evaluate import evaluate
from kernspec.codegen.host.solve_dims import Check, Define, Solve, known_names, resolve, shape_of, solve


def bind(spec, shapes, given=frozenset(), **values):
    """Follow the steps as a binder does."""
    for step in solve(spec, given):
        if isinstance(step, Define):
            values[step.name] = evaluate(step.value, values)
        elif isinstance(step, Solve):
            length = shapes[step.argument][step.axis] - evaluate(step.offset, values)
            values[step.dim] = length // evaluate(step.coefficient, values)
        else:
            assert shapes[step.argument][step.axis] == evaluate(step.expected, values)
    return values


def test_dims_are_solved_in_whatever_order_they_become_known(load):
    spec = load("""
        inputs:
          table: T[layers * width, 10 - (spare + 1) * 2]
          offsets: int32[ends]
          x: T[rows, 2 * width + pad]
          pad: int32
        define: {ends: rows + 1}
    """)
    shapes = {"table": (15, 4), "offsets": (8,), "x": (7, 13)}
    assert bind(spec, shapes, pad=3) == {"pad": 3, "rows": 7, "ends": 8, "width": 5, "layers": 3, "spare": 2}


def test_a_plain_axis_gives_the_dim_and_the_others_are_checked(load):
    spec = load("inputs:\n  both: T[2 * width]\n  x: T[rows, width]")
    assert [(type(step), step.argument) for step in solve(spec, frozenset())] == [
        (Solve, "x"),
        (Solve, "x"),
        (Check, "both"),
    ]


def test_what_hangs_on_an_optional_argument_exists_only_with_it(load):
    spec = load("""
        inputs:
          x: T[rows, width]
          scales: float32[groups] = None
        define:
          size: width // groups
          step: size if given(scales) else 1
    """)
    assert known_names(spec, frozenset(["scales"])) - known_names(spec, frozenset()) == {
        "scales",
        "groups",
        "size",
    }
    without = resolve(spec, {"rows": 2, "width": 12})
    assert (without["size"], without["step"], shape_of(spec.arguments["y"], without)) == (None, 1, (2, 12))
    assert resolve(spec, {"rows": 2, "width": 12, "groups": 3}, ["scales"])["step"] == 4
