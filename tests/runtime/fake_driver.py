"""A CUDA driver with two GPUs, whose memory is the host's and whose kernels run on the CPU.

It has the real bindings' enums and structures, and refuses what the driver's documentation says it refuses.
"""

# ruff: noqa: N802
import collections
import ctypes
import itertools
import threading
from typing import NamedTuple

import numpy as np
from cuda.bindings import driver as real

from kernspec.codegen.program import Value
from kernspec.runtime import cpu
from kernspec.runtime.cuda import nvrtc
from kernspec.runtime.device import param_offsets

OK = real.CUresult.CUDA_SUCCESS
SM_COUNT = 3
GREEN = 0x100  # added to a context, it gives a green one of the same device
BLOCKS_PER_SM = 2
SHARED_BYTES = 99 * 1024
DEFAULT_SHARED_BYTES = 48 * 1024


class Launched(NamedTuple):
    kernel: str
    device: int
    stream: int
    grid: tuple
    block: tuple
    shared_bytes: int
    attributes: set


def context_of(device):
    return 0xC000 + device


def error(name):
    return getattr(real.CUresult, f"CUDA_ERROR_{name}")


class FakeDriver:
    def __init__(self):
        self.version = 13000
        self.capabilities = [(9, 0), (8, 7)]
        self.failures = {}  # a function's name -> the name of the error that it gives
        self.launches = []
        self.memory = {}  # address -> (array, device)
        self.log = []  # allocations, frees, waits and synchronisations, in order
        self.capturing = set()
        self.busy = False  # whether events are still pending
        self.has_pools = True
        self.non_blocking = set()  # streams
        self.green = {}  # a stream, or a context, -> the SMs of its green context
        self.before_launch = None
        self.compiled = []  # (program, architecture)
        self._thread = threading.local()
        self._handles = itertools.count(0x1000)
        self._modules, self._functions, self._events = {}, {}, {}
        self._ceilings = collections.defaultdict(lambda: DEFAULT_SHARED_BYTES)
        pointer = ctypes.c_void_p
        self._entry_points = {
            b"cuLaunchKernelEx": ctypes.CFUNCTYPE(ctypes.c_int, *[pointer] * 4)(self._launch),
        }

    def __getattr__(self, name):
        if not name.startswith("CU"):
            raise AttributeError(name)
        return getattr(real, name)

    def compile_program(self, program, arch):
        """In place of NVRTC, which has tests of its own."""
        nvrtc.check_architecture(arch)
        self.compiled.append((program, arch))
        return nvrtc.Cubin(str(len(self.compiled) - 1).encode(), {}, cached=False)

    @property
    def contexts(self):
        """This thread's stack."""
        return vars(self._thread).setdefault("contexts", [])

    @property
    def device(self):
        return (self.contexts[-1] - context_of(0)) % GREEN if self.contexts else None

    def _status(self, function, needs_context=True):
        if function in self.failures:
            return error(self.failures[function])
        return error("INVALID_CONTEXT") if needs_context and not self.contexts else OK

    def _unless_capturing(self, function):
        relaxed = (
            getattr(self._thread, "mode", None) == real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        )
        return (
            error("STREAM_CAPTURE_UNSUPPORTED") if self.capturing and not relaxed else self._status(function)
        )

    def cuDriverGetVersion(self):
        return OK, self.version

    def cuInit(self, flags):
        return (self._status("cuInit", needs_context=False),)

    def cuGetErrorString(self, code):
        return OK, code.name.lower().encode()

    def cuGetProcAddress(self, name, version, flags):
        return OK, ctypes.cast(self._entry_points[name], ctypes.c_void_p).value, None

    def cuDeviceGetCount(self):
        return OK, len(self.capabilities)

    def cuDeviceGet(self, index):
        return OK, index

    def cuDeviceGetName(self, length, device):
        return OK, f"Fake GPU {device}".encode().ljust(length, b"\0")

    def cuDeviceGetAttribute(self, which, device):
        major, minor = self.capabilities[device]
        values = {
            "COMPUTE_CAPABILITY_MAJOR": major,
            "COMPUTE_CAPABILITY_MINOR": minor,
            "MULTIPROCESSOR_COUNT": SM_COUNT,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": SHARED_BYTES,
            "MEMORY_POOLS_SUPPORTED": self.has_pools,
        }
        return OK, values[which.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, real.CUcontext(context_of(device))

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)
        return (OK,)

    def cuCtxPopCurrent(self):
        return OK, self.contexts.pop()

    def cuCtxGetDevice(self):
        return self._status("cuCtxGetDevice"), self.device

    def cuStreamGetGreenCtx(self, stream):
        if not stream and not self.contexts:
            return error("INVALID_CONTEXT"), None
        owner = stream or self.contexts[-1]
        return OK, real.CUgreenCtx(owner if owner in self.green else 0)

    def cuGreenCtxGetDevResource(self, green, kind):
        resource = real.CUdevResource()
        resource.sm.smCount = self.green[int(green)]
        return OK, resource

    def cuStreamGetFlags(self, stream):
        return self._status("cuStreamGetFlags"), int(stream in self.non_blocking)

    def cuCtxSynchronize(self):
        self.log.append(("synchronize", self.device))
        return (self._status("cuCtxSynchronize"),)

    def cuStreamSynchronize(self, stream):
        return self.cuCtxSynchronize()

    def cuThreadExchangeStreamCaptureMode(self, mode):
        before = getattr(self._thread, "mode", real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        self._thread.mode = mode
        return OK, before

    def cuStreamIsCapturing(self, stream):
        if self.capturing and not stream:  # every stream here is a blocking one
            return error("STREAM_CAPTURE_IMPLICIT"), None
        return self._status("cuStreamIsCapturing"), real.CUstreamCaptureStatus(int(stream in self.capturing))

    def cuEventCreate(self, flags):
        return self._status("cuEventCreate"), next(self._handles)

    def cuEventRecord(self, event, stream):
        self._events[event] = stream
        return (self._status("cuEventRecord"),)

    def cuEventQuery(self, event):
        return (error("NOT_READY") if self.busy else OK,)

    def cuEventDestroy(self, event):
        self._events.pop(event, None)
        return (OK,)

    def cuStreamWaitEvent(self, stream, event, flags):
        self.log.append(("wait", stream, self._events[event]))
        return (self._status("cuStreamWaitEvent"),)

    def cuMemAllocAsync(self, size, stream):
        return self._allocate(size, stream) if self.has_pools else (error("NOT_SUPPORTED"), None)

    def cuMemAlloc(self, size):
        return self._allocate(size, None)

    def cuMemFree(self, address):
        return self.cuMemFreeAsync(address, None)

    def _allocate(self, size, stream):
        if status := self._status("cuMemAllocAsync"):
            return status, None
        array = np.full(size + 256, 0xA5, np.uint8)
        address = array.ctypes.data + -array.ctypes.data % 256
        self.memory[address] = array, self.device
        self.log.append(("allocate", address, stream))
        return OK, real.CUdeviceptr(address)

    def cuMemFreeAsync(self, address, stream):
        del self.memory[address]
        self.log.append(("free", address, stream))
        return (self._status("cuMemFreeAsync"),)

    def cuMemcpyHtoD(self, target, source, size):
        ctypes.memmove(target, source, size)
        return (self._status("cuMemcpy"),)

    cuMemcpyDtoH = cuMemcpyHtoD  # noqa: N815

    def cuModuleLoadData(self, image):
        program, arch = self.compiled[int(image)]
        if status := self._unless_capturing("cuModuleLoadData"):
            return status, None
        if arch != "sm_{}{}".format(*self.capabilities[self.device]):
            return error("NO_BINARY_FOR_GPU"), None
        handle = next(self._handles)
        self._modules[handle] = cpu.load(program), self.device
        return OK, handle

    def cuModuleGetFunction(self, handle, name):
        module, device = self._modules[handle]
        function = next(self._handles)
        index = [launch.kernel for launch in module.program.launches].index(name.decode())
        self._functions[function] = module, index, device
        return self._status("cuModuleGetFunction"), function

    def cuFuncLoad(self, function):
        return (self._unless_capturing("cuFuncLoad"),)

    def cuFuncGetAttribute(self, which, function):
        return OK, 0

    def cuFuncSetAttribute(self, function, which, value):
        self._ceilings[function] = value
        return (OK if value <= SHARED_BYTES else error("INVALID_VALUE"),)

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, function, threads, shared_bytes):
        return self._status("cuOccupancy"), min(BLOCKS_PER_SM, SHARED_BYTES // max(shared_bytes, 1))

    def _launch(self, config_address, function, params, extra):
        if self.before_launch:
            self.before_launch()
        module, index, device = self._functions[function]
        launch, config = module.program.launches[index], real.CUlaunchConfig(_ptr=config_address)
        grid = config.gridDimX, config.gridDimY, config.gridDimZ
        block = config.blockDimX, config.blockDimY, config.blockDimZ
        if status := self._status("cuLaunchKernelEx"):
            return int(status)
        if device != self.device:
            return int(error("INVALID_HANDLE"))
        if 0 in grid or config.sharedMemBytes > self._ceilings[function]:
            return int(error("INVALID_VALUE"))
        sm_count = self.green.get(int(config.hStream) or self.contexts[-1], SM_COUNT)
        attributes = _attributes_of(config)
        if "COOPERATIVE" in attributes and np.prod(grid) > sm_count * BLOCKS_PER_SM:
            return int(error("COOPERATIVE_LAUNCH_TOO_LARGE"))
        self.launches.append(
            Launched(
                launch.kernel, device, int(config.hStream), grid, block, config.sharedMemBytes, attributes
            )
        )
        *offsets, size = param_offsets(launch)
        packed, addresses = bytearray(size), (ctypes.c_void_p * len(offsets)).from_address(params)
        for offset, param, address in zip(offsets, launch.params, addresses, strict=True):
            size = param.dtype.size if isinstance(param, Value) else 8
            packed[offset : offset + size] = ctypes.string_at(address, size)
        module.launch(index, grid, block, config.sharedMemBytes, bytes(packed), (), SM_COUNT * BLOCKS_PER_SM)
        return 0


def _attributes_of(config):
    """The names of the attributes that are switched on, read from the C structure as the driver would."""
    address = ctypes.c_void_p.from_address(config.getPtr() + 40).value
    attributes = [(ctypes.c_int * 3).from_address(address + 72 * at) for at in range(config.numAttrs)]
    names = [real.CUlaunchAttributeID(kind).name for kind, _, value in attributes if value]
    return {name.removeprefix("CU_LAUNCH_ATTRIBUTE_") for name in names}
