"""PyTorch tensors and NumPy arrays as addresses, and addresses as tensors. Nothing is copied."""

import math
import sys
from collections.abc import Sequence
from ctypes import c_uint8
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

from lockstep import _abi
from lockstep._native import Error

Tensor: TypeAlias = Any
"""A torch.Tensor or a numpy.ndarray."""

HOST = -1


class Memory(NamedTuple):
    address: int
    nbytes: int
    dtype: str
    shape: tuple[int, ...]
    device: int


def dtype_name(dtype: object) -> str:
    """From a name, or a dtype of either library."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    # The ABI has no type for these, and their bits are all that is compared.
    return "uint8" if name.startswith("float8_") else name


def memory_of(name: str, tensor: Tensor, device: int) -> Memory:
    """Raises Error unless the tensor is dense, and on the device."""
    if hasattr(tensor, "data_ptr"):
        address, is_dense = tensor.data_ptr(), tensor.is_contiguous()
        found = tensor.device.index if tensor.is_cuda else HOST
    elif hasattr(tensor, "ctypes"):
        address, is_dense, found = tensor.ctypes.data, tensor.flags.c_contiguous, HOST
    else:
        raise Error(f"{name!r} is a {type(tensor).__name__}, not a PyTorch tensor or NumPy array")
    if found != device:
        is_on, belongs_on = ("cpu" if at == HOST else f"cuda:{at}" for at in (found, device))
        raise Error(f"{name!r} is on {is_on}, and must be on {belongs_on}")
    if not is_dense:
        raise Error(f"{name!r} is not contiguous; give the buffer that it is a view of")
    return Memory(address, tensor.nbytes, dtype_name(tensor.dtype), tuple(tensor.shape), found)


def to_c(name: str, memory: Memory, role: str, flags: int, step: int) -> _abi.Tensor:
    return _abi.Tensor(
        name.encode(),
        _abi.number_of(_abi.ROLES, role, "role"),
        _abi.number_of(_abi.DTYPES, memory.dtype, "dtype"),
        memory.address,
        len(memory.shape),
        _abi.extents(name, memory.shape),
        flags,
        step,
    )


def numpy_view(address: int, dtype: str, shape: Sequence[int]) -> Tensor:
    import ml_dtypes
    import numpy

    kind = numpy.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    memory = (c_uint8 * (math.prod(shape) * kind.itemsize)).from_address(address)
    return numpy.frombuffer(memoryview(memory), kind).reshape(shape)


def torch_view(address: int, dtype: str, shape: Sequence[int], device: int) -> Tensor:
    import torch

    kind = getattr(torch, dtype)
    nbytes = math.prod(shape) * kind.itemsize
    if device == HOST:
        raw = torch.frombuffer((c_uint8 * nbytes).from_address(address), dtype=torch.uint8)
    else:
        # The interface has no bf16, so everything goes as bytes.
        interface = {"shape": (nbytes,), "typestr": "|u1", "data": (address, False), "version": 2}
        raw = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=device)
    if raw.data_ptr() != address:
        raise Error("that memory is another GPU's, so PyTorch would copy it; use its address")
    return raw.view(kind).reshape(tuple(shape))


def ordinal_of(device: object) -> int:
    kind, _, index = (f"cuda:{device}" if isinstance(device, int) else str(device)).partition(":")
    if kind == "cpu":
        return HOST
    if kind != "cuda" or not index.isdigit():
        raise Error(f"the device must be 'cpu' or like 'cuda:0', not {device!r}")
    return int(index)


def stream_or_current(stream: int | None, device: int) -> int | None:
    """By default a GPU's stream is PyTorch's current one."""
    if stream is not None or device == HOST:
        return stream
    if (torch := sys.modules.get("torch")) is None:
        raise Error("PyTorch is not imported, so there is no current stream; give `stream`")
    return int(torch.cuda.current_stream(device).cuda_stream)
