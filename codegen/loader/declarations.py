"""Read all that a spec declares: types, records, arguments, dims and defined values."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from kernspec.codegen.errors import Location, SpecError, suggestion
from kernspec.codegen.host.typecheck import HostScope
from kernspec.codegen.host.types import DIM, DTYPE, INT, Kind, by_room, of_argument
from kernspec.codegen.loader import field_values, known_keys
from kernspec.codegen.loader.arguments import Declaration, argument_fields, read_argument, read_declaration
from kernspec.codegen.loader.reader import Reader
from kernspec.codegen.loader.yaml_nodes import Items, Node, Scalar
from kernspec.codegen.model.dtypes import INT64, UINT64, DType, find_dtype
from kernspec.codegen.model.reserved_names import why_unusable
from kernspec.codegen.model.spec import Argument, Parameter, Record, Role, TypeVariable
from kernspec.codegen.model.syntax import Definition, Expr
from kernspec.codegen.text.describe import REQUIRED, default_of

_SECTIONS = {
    Role.INPUT: ("inputs", known_keys.INPUT),
    Role.OUTPUT: ("outputs", known_keys.OUTPUT),
    Role.SCRATCH: ("scratch", known_keys.SCRATCH),
}


class Signature:
    """The names of a spec, each claimed once. A mistake goes to the reader, and reading goes on."""

    def __init__(self, reader: Reader, top: Mapping[str, Node]) -> None:
        self.reader = reader
        self.types: dict[str, TypeVariable] = {}
        self.records: dict[str, Record] = {}
        self.arguments: dict[str, Argument] = {}
        self.defines: dict[str, Expr] = {}
        self.dims: dict[str, Location] = {}
        self.static: set[str] = set()
        self.members: dict[str, tuple[str, ...]] = {}  # the arguments that a name stands for in a list
        self._parameters: list[Parameter] = []
        self._aliases: dict[str, Node] = {}
        self._declared: dict[str, tuple[str, Location]] = {}
        before = len(reader.problems)
        self._read_declarations(top)
        # Without every declaration, each use of the missing one would be reported as well.
        self.is_whole = len(reader.problems) == before
        if self.is_whole:
            self._find_dims()
            reader.each(top.get("mutates"), self._mutate)
            reader.each(top.get("static"), self._make_static)
            for output, node in self._aliases.items():
                self._allow_aliases(self.arguments[output], node)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            dataclasses.replace(each, arguments=tuple(self.arguments[one.name] for one in each.arguments))
            for each in self._parameters
        )

    def definitions(self) -> dict[str, Definition]:
        """A kernel may hold a defined integer as int64, unless it is a constant or uint64 in every call."""
        numbers = {name: each for name, each in self.arguments.items() if not each.is_tensor}
        varying = {*numbers, *self.dims} - self.static
        types = dict.fromkeys(self.types, DTYPE) | dict.fromkeys(self.dims, DIM)
        for name, each in self.arguments.items():
            types[name] = of_argument(each, by_room(each.choices_in(self.types) or [INT64])[0])
        found = {}
        for name, value in self.defines.items():
            if value.names & varying:
                varying.add(name)
            try:
                types[name] = HostScope(types).defined(value)
            except SpecError:  # `check_types` reports it
                types[name] = INT
            widest = INT64 if name in varying and types[name].dtype is not UINT64 else UINT64
            found[name] = Definition(value.text, value.where, name, widest)
        return found

    def declare(self, name: str, where: Location) -> str:
        """Claim a name. A record's field also claims `record_field`, as CUDA and C spell it."""
        spelled = name.replace(".", "_")
        if reason := why_unusable(spelled):
            raise SpecError.at(where, reason)
        if spelled in self._declared:
            other, first = self._declared[spelled]
            clash = "is already declared" if other == name else f"is spelled in CUDA like '{other}',"
            raise SpecError.at(where, f"'{name}' {clash} at line {first.line}; rename one of them")
        self._declared[spelled] = name, where
        return name

    def is_declared(self, name: str) -> bool:
        return name in self._declared

    def _read_declarations(self, top: Mapping[str, Node]) -> None:
        reader = self.reader
        for key, node in reader.entries(top.get("types")):
            self.types[key.text] = TypeVariable(key.text, ())
            with reader.attempt():
                self.types[key.text] = self._type_variable(key, node)
        for key, node in reader.entries(top.get("records")):
            self.records[key.text] = Record(key.text, ())
            with reader.attempt():
                self.records[key.text] = self._record(key, node)
        after_default = keyword_only = False
        for role, (section, form) in _SECTIONS.items():
            for key, node in reader.entries(top.get(section)):
                with reader.attempt():
                    parameter = self._parameter(key, role, argument_fields(reader, node, form, key.text))
                    required = default_of(parameter) is REQUIRED
                    keyword_only |= role is not Role.INPUT or (required and after_default)
                    after_default |= not required
                    self._parameters.append(dataclasses.replace(parameter, keyword_only=keyword_only))
        for key, node in reader.entries(top.get("define")):
            with reader.attempt():
                self.defines[self.declare(key.text, key.where)] = field_values.expression(node)

    def _type_variable(self, key: Scalar, node: Node) -> TypeVariable:
        name = self.declare(key.text, key.where)
        if isinstance(node, Items) and node.items:
            return TypeVariable(
                name, tuple(dict.fromkeys(map(field_values.dtype, node.items))), where=key.where
            )
        written = field_values.scalar(node, "a list of dtypes, or a rule over earlier variables")
        rule = field_values.expression(written)
        if isinstance(rule.tree, ast.Tuple):
            raise SpecError.at(node.where, f"write the choices as a list: [{rule}]")
        if isinstance(rule.tree, ast.Name) and (rule.text not in self.types or rule.text == name):
            return TypeVariable(name, (field_values.dtype(written),), where=key.where)
        earlier = {each: DTYPE for each in rule.names if each in self.types and each != name}
        HostScope(earlier).expect(rule, Kind.DTYPE)
        return TypeVariable(name, tuple(dict.fromkeys(self._outcomes(rule.tree))), rule, key.where)

    def _outcomes(self, node: ast.expr) -> Iterator[DType]:
        if isinstance(node, ast.IfExp):
            yield from self._outcomes(node.body)
            yield from self._outcomes(node.orelse)
        elif isinstance(node, ast.Name) and node.id in self.types:
            yield from self.types[node.id].choices
        elif isinstance(node, ast.Name) and (dtype := find_dtype(node.id)):
            yield dtype

    def _record(self, key: Scalar, node: Node) -> Record:
        name = self.declare(key.text, key.where)
        parts = self.reader.form(node, known_keys.RECORD, f"the record '{name}'")
        entries = self.reader.entries(parts.get("fields"))
        if "fields" in parts and not entries:
            raise SpecError.at(parts["fields"].where, f"the record '{name}' needs at least one field")
        fields: list[Argument] = []
        for field_key, field_node in entries:
            with self.reader.attempt():
                written = argument_fields(
                    self.reader, field_node, known_keys.SCRATCH, field_values.name(field_key)
                )
                declared = read_declaration(written["type"])
                if declared.head.text in self.records:
                    raise SpecError.at(declared.head.where, "a record cannot hold another; list its fields")
                field = read_argument(field_key, Role.INPUT, declared, written, self.types)
                if field.optional:
                    raise SpecError.at(field.where, "a field cannot be optional; the whole record can")
                if field.default is None and fields and fields[-1].default is not None:
                    raise SpecError.at(field.where, "a field with no default must come before those with one")
                fields.append(field)
        return Record(name, tuple(fields), field_values.prose(parts.get("doc")), key.where)

    def _parameter(self, key: Scalar, role: Role, fields: Mapping[str, Node]) -> Parameter:
        name = self.declare(field_values.name(key), key.where)
        declared = read_declaration(fields["type"])
        record = self.records.get(declared.head.text)
        if record:
            arguments = tuple(self._spread(record, key, role, declared, fields))
        else:
            arguments = (read_argument(key, role, declared, fields, self.types, self.records),)
        if "may_alias" in fields:
            self._aliases[name] = fields["may_alias"]
        for argument in arguments:
            self.arguments[argument.name] = argument
            self.members[argument.name] = (argument.name,)
        self.members[name] = tuple(argument.name for argument in arguments)
        return Parameter(name, role, arguments, record, doc=field_values.prose(fields.get("doc")))

    def _spread(
        self, record: Record, key: Scalar, role: Role, declared: Declaration, fields: Mapping[str, Node]
    ) -> Iterator[Argument]:
        if role is Role.OUTPUT:
            raise SpecError.at(declared.head.where, "an output cannot be a record; list its tensors")
        may_default = declared.is_optional and role is Role.INPUT
        if declared.shape or "fill" in fields or (declared.default and not may_default):
            message = "a record takes no shape and no fill, and its only default is None, as an input"
            raise SpecError.at(declared.head.where, message)
        for field in record.fields:
            if role is Role.SCRATCH and field.shape is None:
                raise SpecError.at(key.where, f"scratch holds only tensors, and '{field.name}' is a scalar")
            if role is Role.INPUT and field.fill is not None:
                raise SpecError.at(key.where, f"an input has no fill, and '{field.name}' declares one")
            name = self.declare(f"{key.text}.{field.name}", key.where)
            default = None if declared.is_optional else field.default
            yield dataclasses.replace(field, name=name, role=role, optional=may_default, default=default)

    def _find_dims(self) -> None:
        """A name in the shape of an input is a dim, unless it is something else."""
        for argument in self.arguments.values():
            for axis in argument.shape or ():
                for node in self._undeclared(axis, axis.tree):
                    if argument.role is Role.INPUT:
                        self.dims[node.id] = axis.locate(node)
                        with self.reader.attempt():
                            self.declare(node.id, axis.locate(node))
                    else:
                        hint = suggestion(node.id, [*self.dims, *self.defines])
                        hint = hint or "; use it in the shape of an input, or add a scalar input of that name"
                        self.reader.report(axis.locate(node), f"nothing determines the dim '{node.id}'{hint}")
                        self.is_whole = False
            star = argument.shape[0] if argument.shape and argument.starred else None
            if star and star.text not in self.dims and self.is_whole:
                self.reader.report(star.where, f"'*' takes a dim, and '{star}' is none")

    def _undeclared(self, axis: Expr, node: ast.AST) -> Iterator[ast.Name]:
        """The new names in an axis. Those of functions, and the dtypes in `T == half`, are not dims."""
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Name(name) if name in axis.names and "." not in name:
                if name not in self.dims and self._declared.get(name, ("",))[0] != name:
                    yield node
            case ast.Call(ast.Name("given")):
                return
            case ast.Call(_, arguments):
                children = list(arguments)
            case ast.Compare() if any(
                isinstance(each, ast.Name) and each.id in self.types for each in children
            ):
                return
        for child in children:
            yield from self._undeclared(axis, child)

    def _update(self, name: str, **changes: Any) -> None:
        self.arguments[name] = dataclasses.replace(self.arguments[name], **changes)

    def _inputs(self, node: Node) -> list[Argument]:
        names = self.members[field_values.one_of(node, self.members, "an input")]
        found = [self.arguments[name] for name in names]
        if found[0].role is not Role.INPUT:
            raise SpecError.at(node.where, f"'{found[0].name}' is not an input; remove it from this list")
        return found

    def _mutate(self, node: Node) -> None:
        tensors = [argument for argument in self._inputs(node) if argument.is_tensor]
        if not tensors:
            raise SpecError.at(node.where, "a scalar cannot be written; 'int32[]' is a tensor of one element")
        for tensor in tensors:
            self._update(tensor.name, mutated=True)

    def _make_static(self, node: Node) -> None:
        name = field_values.scalar(node, "a name").text
        if name in self.defines:
            raise SpecError.at(node.where, f"'{name}' is a defined value; make static the names that it uses")
        if name not in self.members:
            if name not in self.dims:
                hint = suggestion(name, [*self.dims, *self.members])
                raise SpecError.at(node.where, f"'{name}' is not a dim or an input{hint}")
            self.static.add(name)
            return
        for argument in self._inputs(node):
            if argument.mutated or argument.starred or argument.shape == ():
                message = f"'{argument.name}' cannot be static: that takes a read-only array with fixed axes"
                raise SpecError.at(node.where, message)
            self._update(argument.name, static=True)
            # An array that is compiled in fixes its own lengths.
            lengths = (axis.text for axis in argument.shape or () if axis.text in self.dims)
            self.static.update([argument.name], lengths)

    def _allow_aliases(self, output: Argument, listed: Node) -> None:
        def partner(node: Node) -> str:
            other, *more = self._inputs(node)
            if more or not other.is_tensor or len(other.shape or ()) != len(output.shape or ()):
                raise SpecError.at(node.where, f"'{output.name}' can only alias a tensor of its own rank")
            if output.fill is not None:
                raise SpecError.at(node.where, f"the fill of '{output.name}' would erase '{other.name}'")
            return other.name

        self._update(output.name, may_alias=tuple(dict.fromkeys(self.reader.each(listed, partner))))
