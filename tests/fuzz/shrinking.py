"""Make a case smaller for as long as it shows the same finding."""

import ast
import copy
from dataclasses import replace

import numpy as np

from tests.fuzz.case import FAMILIES, Case, names_in
from tests.fuzz.oracle.outcome import shape_of
from tests.fuzz.oracle.values import MeaninglessError
from tests.fuzz.pruning import pruned
from tests.fuzz.trial import Trial

MOST_TRIES = 150


def shrink(case, finding, device="cpu", rewrite=None, most_tries=MOST_TRIES):
    """The smallest case found, with one call, and its finding."""
    forms = tuple(replace(case.forms[each], calls=(0,)) for each in finding.forms)
    case = pruned(Case(case.spec, (case.calls[finding.call],), forms))
    finding, tries, is_smaller = replace(finding, call=0, forms=tuple(range(len(forms)))), 0, True
    while is_smaller:
        is_smaller = False
        for candidates in _fewer_stages, _plainer, _smaller_sizes, _fewer_statements, _shorter_values:
            skipped = 0  # of the candidates, which were tried before the last success
            while tries < most_tries:
                for position, candidate in enumerate(candidates(case)):
                    if position < skipped or tries >= most_tries:
                        continue
                    candidate, tries = pruned(candidate), tries + 1
                    if again := _shown(candidate, finding, device, rewrite):
                        case, finding, skipped, is_smaller = candidate, again, position, True
                        break
                else:
                    break
    return case, finding


def _shown(case, finding, device, rewrite):
    try:
        findings = Trial(case, device, rewrite).run().findings
    except (MeaninglessError, AttributeError, LookupError, TypeError):  # as for a list where a number goes
        return None
    return next(
        (each for each in findings if (each.kind, each.tensor) == (finding.kind, finding.tensor)), None
    )


def _with_spec(case, **changes):
    return replace(case, spec=replace(case.spec, **changes))


def _with_stage(case, number, **changes):
    stages = case.spec.stages
    return _with_spec(
        case, stages=(*stages[:number], replace(stages[number], **changes), *stages[number + 1 :])
    )


def _with_forms(case, change):
    return replace(case, forms=tuple(replace(form, **change(form)) for form in case.forms))


def with_stages(case, numbers):
    def kept(items):
        return tuple(items[each] for each in numbers)

    fewer = _with_spec(case, stages=kept(case.spec.stages))
    return pruned(
        _with_forms(fewer, lambda form: {"families": kept(form.families), "schedules": kept(form.schedules)})
    )


def _fewer_stages(case):
    every = range(len(case.spec.stages))
    if len(every) > 1:
        yield from (with_stages(case, [each]) for each in every)
        yield from (with_stages(case, [each for each in every if each != gone]) for gone in every)


def _plainer(case):
    spec, (call,) = case.spec, case.calls
    if spec.requires:
        yield _with_spec(case, requires=())
    for name, argument in spec.arguments.items():
        if not argument.is_input and argument.fill is None:  # so that its stores can go
            filled = _with_spec(
                case, arguments=spec.arguments | {name: replace(argument, fill=0, may_alias=None)}
            )
            yield replace(filled, calls=(replace(call, aliased=_without(call.aliased, name)),))
    for number, stage in enumerate(spec.stages):
        if stage.when:
            yield _with_stage(case, number, when=None)
    for number, form in enumerate(case.forms):
        changes = [{"layouts": _without(form.layouts, name)} for name in form.layouts if name != "endless"]
        changes += [
            {"static": tuple(_without(dict.fromkeys(form.static), name))}
            for name in form.static
            if name != "table"
        ]
        changes += [{"schedules": ({},) * len(spec.stages)}] * any(form.schedules)
        if all(each.families == FAMILIES for each in spec.stages) and set(form.families) != {"map"}:
            changes.append({"families": ("map",) * len(spec.stages)})
        for change in changes:
            yield replace(
                case, forms=(*case.forms[:number], replace(form, **change), *case.forms[number + 1 :])
            )


def _without(mapping, name):
    return {key: value for key, value in mapping.items() if key != name}


def _smaller_sizes(case):
    (call,) = case.calls
    for dim in ("rows", "width", "depth"):
        size = call.dims.get(dim, 0)
        for smaller in sorted({1, 2, 4, size // 2, size - 1} & set(range(1, size))):
            # The elements that show it may be at either end.
            for from_the_end in False, True:
                less = replace(call, dims=call.dims | {dim: smaller}, inputs=dict(call.inputs))
                for name, array in call.inputs.items():
                    if isinstance(array, np.ndarray) and array.ndim:
                        lengths = zip(shape_of(case.spec.arguments[name], less), array.shape, strict=True)
                        less.inputs[name] = array[
                            tuple(
                                slice(old - new, old) if from_the_end else slice(new) for new, old in lengths
                            )
                        ]
                yield replace(case, calls=(less,))


def _edits(case, replacements):
    """The case with one node of a body replaced, for each node and each of its `replacements`."""
    for number, stage in enumerate(case.spec.stages):
        tree = ast.parse(stage.body)
        for node in ast.walk(tree):
            for other in replacements(node):
                # A copy takes the replacement for the node, and is itself flattened where that is a list.
                edited = _Flattening().visit(copy.deepcopy(tree, {id(node): other}))
                body = ast.unparse(edited)
                if len(body) < len(stage.body) and _parses(body):
                    yield _with_stage(case, number, body=body)


class _Flattening(ast.NodeTransformer):
    def visit_Suite(self, node):
        return node.body


class Suite(ast.AST):
    _fields = ("body",)


def _parses(body):
    try:
        ast.parse(body)
    except SyntaxError:
        return False
    return bool(body)


def _fewer_statements(case):
    def replacements(node):
        if isinstance(node, ast.stmt):
            yield Suite([])
        if isinstance(node, ast.If | ast.For):
            yield from (Suite(each) for each in (node.body, node.orelse) if each)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple):
            pairs = zip(node.targets[0].elts, node.value.elts, strict=True)
            yield from (ast.Assign([name], value, lineno=0) for name, value in pairs)

    return _edits(case, replacements)


def _shorter_values(case):
    reserved = {
        *case.spec.types,
        *(name for name, each in case.spec.arguments.items() if each.shape is not None),
    }

    def is_value(node):
        if isinstance(node, ast.Name | ast.Attribute) or isinstance(getattr(node, "ctx", None), ast.Store):
            return False
        is_range = isinstance(node, ast.Call) and node.func.id == "range"
        return isinstance(node, ast.expr) and not is_range and not isinstance(node, _NO_VALUES)

    def parts(node):
        for child in ast.iter_child_nodes(node):
            if is_value(child) or (
                isinstance(child, ast.Name)
                and child is not getattr(node, "func", None)
                and child.id not in reserved
            ):
                yield child
            elif isinstance(child, _NO_VALUES):
                yield from parts(child)

    def replacements(node):
        if isinstance(node, ast.comprehension) and node.ifs:
            yield ast.comprehension(node.target, node.iter, [], 0)
        if is_value(node) or (isinstance(node, ast.Name) and node.id in case.spec.define):
            yield from sorted(parts(node), key=lambda each: len(names_in(ast.unparse(each))))
            yield from map(ast.Constant, (1, 0))

    return _edits(case, replacements)


_NO_VALUES = (ast.Tuple, ast.List, ast.GeneratorExp, ast.Lambda)
