"""PyTorch tensors, read directly: each exchange protocol costs more than a launch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Set
from typing import Any

import torch
from torch.autograd import forward_ad

from kernspec.codegen.errors import ArgumentError
from kernspec.codegen.model.dtypes import DTYPES, UINT8, DType
from kernspec.runtime.view import (
    HOST,
    Allocator,
    Library,
    Namer,
    Reading,
    Shape,
    View,
    unknown_dtype,
)

TO_TORCH = {dtype: getattr(torch, name) for name, dtype in DTYPES.items() if hasattr(torch, name)}
FROM_TORCH = {theirs: ours for ours, theirs in TO_TORCH.items()}
if hasattr(torch, "float4_e2m1fn_x2"):
    FROM_TORCH[torch.float4_e2m1fn_x2] = UINT8
NO_GRADIENT = (
    "requires a gradient, and this is an inference operation that has none. "
    "Call it under torch.no_grad() or torch.inference_mode(), or pass its .detach()"
)
NO_TANGENT = (
    "is a dual tensor, and this is an inference operation that has no derivative. "
    "Pass its .detach(), or the primal of forward_ad.unpack_dual"
)

# With its storage freed, a tensor's address is its storage offset in bytes, which is less than this.
_LOW_ADDRESS = 2**40

_gradients_enabled = torch.is_grad_enabled
# How Inductor allocates: past the dispatcher, in half the time.
_guards: Any = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
_empty_on_current_device = getattr(_guards, "_empty_strided_cuda", None)


class Torch(Library):
    name = "PyTorch"
    plain_types = frozenset([torch.Tensor, torch.nn.Parameter])
    mark_written = staticmethod(torch._C._increment_version)  # it skips inference tensors, which have none

    def reading(self, array: str, dtype: DType, device: int, name: Namer) -> Reading:
        theirs = frozenset(each for each in FROM_TORCH if FROM_TORCH[each] is dtype)
        other_dtype = f"is not {name(TO_TORCH[dtype], f'torch_{dtype}')}"
        foreign = [
            f"{name(type)}({array}) not in {name(self.plain_types, 'torch_types')}",
            f"{array}.dtype " + (f"not in {name(theirs, 'torch_bytes')}" if len(theirs) > 1 else other_dtype),
            f"not {array}.is_cpu" if device == HOST else f"{array}.get_device() != {device}",
            f"{array}.is_neg()",
        ]
        if dtype.is_float:
            foreign.append(f"{array}.requires_grad and {name(_gradients_enabled)}()")
        offset = f"{array}.storage_offset() * {dtype.size}"
        return Reading(
            is_foreign=" or ".join(foreign),
            address=f"{array}.data_ptr()",
            strides=f"{array}.stride()",
            strides_are_bytes=False,
            is_contiguous=f"{array}.is_contiguous()",
            has_no_memory=f"{array}__at < {_LOW_ADDRESS} and {array}__at == {offset}",
            is_unfit=f"{name(torch._C._is_tracing)}()",
            needs_view=f"{name(forward_ad, 'forward_ad')}._current_level >= 0" if dtype.is_float else None,
        )

    def shortcut(self, arrays: Mapping[str, Any], name: Namer) -> str | None:
        if not _guards_are_sound():
            return None
        # A guard takes each tensor once.
        firsts = {id(tensor): variable for variable, tensor in reversed([*arrays.items()])}
        conditions = [
            f"{each} is {firsts[id(arrays[each])]}" for each in arrays if each not in firsts.values()
        ]
        if any(tensor.requires_grad for tensor in arrays.values()):
            conditions.append(f"not {name(_gradients_enabled)}()")
        guard = name(_guard(*(arrays[each] for each in firsts.values())), "guard")
        return " and ".join([*conditions, f"{guard}({', '.join(firsts.values())})"])

    def watcher(self, operation: str, arrays: Mapping[str, Any], written: Set[str]) -> Callable[[], None]:
        # `tensor.data = other` drops a storage, and `resize_` frees or moves the memory of one.
        storages = {name: tensor.untyped_storage() for name, tensor in arrays.items() if tensor.numel()}
        places = [(each.data_ptr, each.data_ptr(), name) for name, each in storages.items()]
        counted = tuple(each for name, each in arrays.items() if name in written and not each.is_inference())
        mark_written = self.mark_written

        def watch() -> None:
            for address, bound, name in places:
                if address() != bound:
                    raise ArgumentError(
                        f"{operation}: the storage of '{name}' was freed or moved after bind; bind again"
                    )
            if counted:
                mark_written(counted)

        return watch

    def view(self, array: Any, stream: Callable[[int], int]) -> View:
        if array.requires_grad and _gradients_enabled():
            raise ArgumentError(NO_GRADIENT)
        if array.layout is not torch.strided or array.is_nested:
            raise ArgumentError("is a sparse or nested tensor, and must be a dense one")
        if forward_ad.unpack_dual(array).tangent is not None:
            raise ArgumentError(NO_TANGENT)
        if array.is_neg():
            raise ArgumentError("is a lazily negated view; pass its .resolve_neg()")
        if not (array.is_cpu or array.is_cuda):
            raise ArgumentError(f"is on the device '{array.device}', and must be on 'cpu' or 'cuda'")
        dtype = FROM_TORCH.get(array.dtype)
        if dtype is None:
            raise unknown_dtype(array.dtype)
        try:
            pointer, held = array.data_ptr(), array.untyped_storage().nbytes()
        except RuntimeError:
            pointer, held = 0, None
        strides = tuple(stride * dtype.size for stride in array.stride())
        view = View(pointer, tuple(array.shape), strides, dtype, array.get_device(), True, array)
        if (
            view.size
            and held is not None
            and held < (needed := array.storage_offset() * dtype.size + view.span[1])
        ):
            raise ArgumentError(
                f"needs {needed} bytes of its storage, which has {held}: it was freed or shrunk, as FSDP "
                "leaves a parameter that is not gathered"
            )
        if view.size and not pointer:
            raise ArgumentError(f"is a {type(array).__name__} with no memory of its own")
        return view

    def allocator(self, dtype: DType, device: int) -> Allocator:
        place = torch.device("cpu") if device == HOST else torch.device("cuda", device)
        element = TO_TORCH[dtype]
        # torch.empty takes longer to parse its arguments.
        empty = functools.partial(torch.empty_strided, dtype=element, device=place)
        quick = _empty_on_current_device if device != HOST else None
        current = self.current_stream(device)
        current_device = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)

        def allocate(shape: Shape, strides: Shape, stream: int | None) -> tuple[Any, int]:
            if stream is None or stream == current():
                if quick and current_device() == device:
                    tensor = quick(shape, strides, element)
                else:
                    tensor = empty(shape, strides)
            else:  # the caching allocator reuses memory in the order of the stream that it was taken on
                with torch.cuda.device(place), torch.cuda.stream(_stream(stream, place)):
                    tensor = empty(shape, strides)
            return tensor, tensor.data_ptr()

        return allocate

    def current_stream(self, device: int) -> Callable[[], int]:
        if device == HOST:
            return int
        # Inductor and Triton read it this way too: the public call costs as much as the launch.
        if raw := getattr(torch._C, "_cuda_getCurrentRawStream", None):
            return functools.partial(raw, device)
        return lambda: int(torch.cuda.current_stream(device).cuda_stream)


def _guard(*tensors: Any) -> Any:
    """torch.compile's test of types, dispatch keys, dtypes, devices and ranks, in one C++ call."""
    anything = [[None] * each.dim() for each in tensors]
    # It keeps the thread's dispatch keys, and a compiled graph's first run has a mode that later ones lack.
    with torch._C._DisableTorchDispatch():
        return _guards.TensorGuards(
            *tensors, dynamic_dims_sizes=anything, dynamic_dims_strides=anything
        ).check


@functools.cache
def _guards_are_sound() -> bool:
    """They are private to PyTorch, so they are used only if they pass this test."""
    try:
        sample = torch.empty(2, 2, dtype=torch.float32, device="cpu")
        unlike = [sample.int(), sample._neg_view(), sample.to("meta"), sample.clone().requires_grad_(), None]
        guard = _guard(sample)
        return bool(guard(sample[:1].T)) and not any(map(guard, unlike))
    except (AttributeError, RuntimeError, TypeError):
        return False


def _stream(handle: int, place: Any) -> Any:
    return torch.cuda.ExternalStream(handle, place) if handle else torch.cuda.default_stream(place)


TORCH = Torch()
