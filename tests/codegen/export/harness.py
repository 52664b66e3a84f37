"""Build an export, and call it from Python. One for GPUs gets the fake driver, which runs it on the CPU."""

import ctypes
import dataclasses
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from kernspec import ArgumentError, Operation
from kernspec.codegen.export import export_files
from kernspec.codegen.export.programs import programs_for
from kernspec.codegen.export.structs import as_members, is_by_pointer, is_optional_record
from kernspec.codegen.model.dtypes import DTYPES
from kernspec.codegen.model.spec import Role
from kernspec.codegen.program import Value
from kernspec.codegen.text.describe import keyword_types
from kernspec.runtime import cpu

OK, BAD_ARGUMENT, NOT_EXPORTED, DEVICE_ERROR = range(4)
COOPERATIVE, EARLY_START = 2, 6
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
CODES = {name: code for code, name in enumerate(DTYPES, 1)}
SPECS = Path(__file__).with_name("specs")
needs_gxx = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


def build_library(folder, *libraries, compiler=("g++",)):
    flags = ["-std=c++17", *WARNINGS, "-shared", "-fPIC"]
    subprocess.run([*compiler, *flags, "kernspec.cpp", "-o", "export.so", *libraries], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "export.so"))


def build_fake_driver(path):
    source = Path(__file__).with_name("fake_libcuda.cpp")
    subprocess.run(["g++", "-shared", "-fPIC", source, "-o", path], check=True)


def structure(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


Status = structure(code=ctypes.c_int, message=ctypes.c_char * 512)
Tensor = structure(
    data=ctypes.c_void_p,
    dtype=ctypes.c_int,
    rank=ctypes.c_int32,
    shape=ctypes.c_int64 * 8,
    strides=ctypes.POINTER(ctypes.c_int64),
)
_OnLaunch = ctypes.CFUNCTYPE(
    ctypes.c_int,
    *(ctypes.c_char_p, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint), ctypes.c_int, ctypes.c_void_p),
    ctypes.POINTER(ctypes.c_void_p),
)


class RefusedError(ArgumentError):
    def __init__(self, status):
        super().__init__(status.message.decode())
        self.code = status.code


class Library:
    def call(self, name, *arguments):
        function = getattr(self.library, f"kernspec_{name}")
        function.restype = Status
        self.error = None
        status = function(*arguments)
        if self.error:
            raise self.error
        if status.code != OK:
            raise RefusedError(status)


class CpuExport(Library):
    def __init__(self, folder, variants, compiler=("g++",)):
        write_cpu_export(folder, variants)
        self.folder, self.library = folder, build_library(folder, compiler=compiler)
        self.operations = {spec.name: ExportedOperation(self, spec) for spec in variants}


def write_cpu_export(folder, variants):
    compiled = {
        spec: [each for variant in some for each in programs_for(spec, variant, on_cpu=True)]
        for spec, some in variants.items()
    }
    write_files(folder, export_files("kernspec", compiled, on_cpu=True))


class Export(Library):
    """In place of a cubin, each image holds the number of its program and its architecture."""

    runs_kernels = True

    def __init__(self, folder, variants, cuda=13):
        self.folder, self.programs, self.launches, self.launch_result = folder, [], [], 0
        compiled = {
            spec: [self._with_images(each) for variant in some for each in programs_for(spec, variant)]
            for spec, some in variants.items()
        }
        build_fake_driver(folder / "fake.so")
        for name, text in export_files("kernspec", compiled, cuda=cuda).items():
            # Under the driver's own name, the fake would also serve the rest of this process.
            (folder / name).write_text(text.replace("libcuda.so.1", str(folder / "fake.so")))
        self.driver, self.library = ctypes.CDLL(str(folder / "fake.so")), build_library(folder, "-ldl")
        self._callback = _OnLaunch(self._launch)
        ctypes.c_void_p.in_dll(self.driver, "fake_on_launch").value = ctypes.cast(
            self._callback, ctypes.c_void_p
        ).value
        self.operations = {spec.name: ExportedOperation(self, spec) for spec in variants}

    def set_context(self, context=100):
        """fake_libcuda.cpp numbers the contexts, and 100 is the primary one of GPU 0."""
        self.driver.cuCtxSetCurrent(ctypes.c_void_p(context))

    def setting(self, name):
        return ctypes.c_int.in_dll(self.driver, f"fake_{name}")

    def _with_images(self, compiled):
        self.programs.append((compiled.variant, compiled.program))
        images = {arch: b"%d %d" % (len(self.programs) - 1, arch) for arch in (80, 86, 87, 90)}
        return dataclasses.replace(compiled, cubins=images)

    def _launch(self, image, name, sizes, attribute, stream, parameters):
        try:
            number, arch = map(int, image.split())
            variant, program = self.programs[number]
            index = [launch.kernel for launch in program.launches].index(name.decode())
            grid, block, context = sizes[:3], sizes[3:6], self.driver.fake_context()
            facts = {
                "grid": grid,
                "block": block,
                "attribute": attribute,
                "stream": stream,
                "context": context,
            }
            self.launches.append(
                SimpleNamespace(launch=program.launches[index], variant=variant, arch=arch, **facts)
            )
            if self.runs_kernels and not self.launch_result:
                resident = self.setting("sm_count").value * self.setting("blocks_per_sm").value
                packed = _packed(program.launches[index].params, parameters)
                _module(program).launch(index, grid, block, sizes[6], packed, sm_count=resident)
        except Exception as error:
            self.error = error
        return self.launch_result


_modules = {}


def _module(program):
    if program.source not in _modules:
        _modules[program.source] = cpu.load(program)
    return _modules[program.source]


def _packed(params, addresses):
    packed = b""
    for position, param in enumerate(params):
        size = param.dtype.size if isinstance(param, Value) else 8
        packed += bytes(-len(packed) % size) + ctypes.string_at(addresses[position], size)
    return packed


class ExportedOperation:
    """Takes the keywords of a Python call, with the outputs among them, and checks none of them itself."""

    stream = None  # of a call that names none

    def __init__(self, export, spec):
        self.export, self.spec, self.python = export, spec, Operation(spec)
        self.records = self.python.records

    def __call__(self, stream=None, workspace=None, **keywords):
        args, stream = self.args(**keywords), stream or self.stream
        if workspace is None:
            workspace = np.full(self.workspace_size(args, stream), 0xA5, np.uint8)
        memory = ctypes.c_void_p(workspace.ctypes.data), ctypes.c_size_t(workspace.nbytes)
        self.export.call(self.spec.name, ctypes.byref(args), *memory, ctypes.c_void_p(stream))
        outputs = [keywords.get(each.name) for each in self.spec.with_role(Role.OUTPUT)]
        return outputs[0] if len(outputs) == 1 else outputs

    def workspace_size(self, args, stream=None):
        size, stream = ctypes.c_size_t(), ctypes.c_void_p(stream)
        self.export.call(f"{self.spec.name}_workspace_size", ctypes.byref(args), ctypes.byref(size), stream)
        return size.value

    def args(self, **keywords):
        members = {each.name: self._parameter(each, keywords.get(each.name)) for each in self.spec.parameters}
        for variable in keyword_types(self.spec):
            chosen = keywords.get(variable.name)
            members[variable.name] = ctypes.c_int(0 if chosen is None else CODES[np.dtype(chosen).name])
        return filled(members)

    def _parameter(self, parameter, value):
        if not parameter.record:
            return self._member(parameter.arguments[0], value)
        fields = {
            each.name: self._member(each, getattr(value, each.name, None)) for each in as_members(parameter)
        }
        record = filled(fields)
        if is_optional_record(parameter):
            return ctypes.c_void_p() if value is None else ctypes.pointer(record)
        return record

    def _member(self, argument, value):
        if argument.is_tensor:
            return Tensor() if value is None else _tensor(value)
        dtype = max(self.spec.dtypes_of(argument), key=lambda each: (each.is_float, each.size))
        element = ctypes.c_double if dtype.is_float else np.ctypeslib.as_ctypes_type(np.dtype(dtype.name))
        if argument.shape is not None:
            array = np.array(() if value is None else value, object)
            values = ctypes.cast((element * array.size)(*array.flat), ctypes.POINTER(element))
            return filled({"values": values, "shape": (ctypes.c_int64 * len(argument.shape))(*array.shape)})
        if is_by_pointer(argument):
            return ctypes.c_void_p() if value is None else ctypes.pointer(element(value))
        return element(0 if value is None else value)


def filled(members):
    return structure(**{name: type(value) for name, value in members.items()})(**members)


def _tensor(array):
    strides = (ctypes.c_int64 * array.ndim)(*(stride // array.itemsize for stride in array.strides))
    return Tensor(array.ctypes.data, CODES[array.dtype.name], array.ndim, array.shape, strides)
