"""Turns a `torch.save` file into safetensors, for the native program to read."""

import json
import os
import pickle
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from ctypes import CFUNCTYPE, c_char_p, c_void_p
from pathlib import Path

from lockstep import _abi, _tensors
from lockstep._native import Error
from lockstep._tensors import Tensor

_NAMES = "BOOL U8 I8 U16 I16 U32 I32 U64 I64 F16 BF16 F32 F64"
_TYPES = dict(zip(_abi.DTYPES, _NAMES.split(), strict=True))

# A small file can name one list, or one element, any number of times.
_MOST_VALUES = 1 << 21
_MOST_TENSORS = 1 << 18
_MOST_DEPTH = 100
_MOST_GROWTH = 1032  # As for a zip archive.
_BYTES_ANY_FILE_MAY_HOLD = 1 << 32
_PIECE_ELEMENTS = 1 << 22


def _leaves_in(saved: object) -> Iterator[tuple[str, object]]:
    """Nested ones are named by their path, as in layers.0.bias."""
    pending, seen = [("", saved, 0)], 0
    while pending:
        name, value, depth = pending.pop()
        if not isinstance(value, Mapping | list | tuple):
            yield name, value
            continue
        if (seen := seen + len(value)) > _MOST_VALUES or depth > _MOST_DEPTH:
            raise Error("it has too many values, or they are nested too deeply")
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            pending.append((f"{name}.{key}" if name else str(key), item, depth + 1))


def _as_tensor(value: object) -> Tensor:
    """Numbers become scalars, and an integer of over 64 bits its bytes. Anything else is None."""
    import torch

    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, float):
        return torch.tensor(value, dtype=torch.float64)
    if not isinstance(value, int):
        return None
    if -(1 << 63) <= value < 1 << 63:
        return torch.tensor(value)
    if 0 < value < 1 << 64:
        return torch.tensor(value, dtype=torch.uint64)
    digits = value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
    return torch.tensor(list(digits), dtype=torch.uint8)


def _tensors_in(saved: object, lone_name: str) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name, value in _leaves_in(saved):
        if (tensor := _as_tensor(value)) is None:
            continue
        if name in tensors:
            raise Error(f"it has two tensors whose path is {name!r}")
        if len(tensors) == _MOST_TENSORS:
            raise Error("it has too many tensors")
        tensors[name or lone_name] = tensor
    return tensors


def _require_room(tensors: dict[str, Tensor], source: Path, target: Path) -> None:
    needed = sum(tensor.numel() * tensor.element_size() for tensor in tensors.values())
    if needed > max(_BYTES_ANY_FILE_MAY_HOLD, _MOST_GROWTH * source.stat().st_size):
        raise Error(f"its views or sparse tensors would unpack to {needed} bytes")
    if needed > shutil.disk_usage(target).free:
        raise Error(f"unpacking it needs {needed} bytes, which the disk lacks; set TMPDIR")


def _as_real(tensor: Tensor) -> Tensor:
    import torch

    dense = tensor.detach().to_dense().resolve_conj().resolve_neg()
    return torch.view_as_real(dense) if dense.is_complex() else dense


def _pieces_of(tensor: Tensor) -> Iterator[Tensor]:
    """In row-major order, and small, since a view must be copied to be written."""
    if tensor.numel() <= _PIECE_ELEMENTS:
        yield tensor.contiguous().as_strided([tensor.numel()], [1])
    else:
        for part in tensor.chunk(2) if len(tensor) > 1 else tensor:
            yield from _pieces_of(part)


def _write_safetensors(source: Path, target: Path, lone_name: str) -> None:
    try:
        import torch
    except ImportError:
        raise Error("reading it needs PyTorch") from None
    try:
        saved = torch.load(source, "cpu", weights_only=True, mmap=zipfile.is_zipfile(source))
    except pickle.UnpicklingError as error:
        if "zipfile format" in str(error):
            raise Error(
                f"PyTorch {torch.__version__} loads only its zip format as weights; save it again"
                " without _use_new_zipfile_serialization=False"
            ) from None
        raise Error(
            "it is damaged, or holds objects that only running its code could load"
        ) from None

    tensors = _tensors_in(saved, lone_name)
    _require_room(tensors, source, target)
    tensors = {name: _as_real(tensor) for name, tensor in tensors.items()}
    header, end = {}, 0
    for name, tensor in tensors.items():
        kind = _tensors.dtype_name(tensor.dtype)
        if kind not in _TYPES:
            raise Error(f"{name!r} has the dtype {kind}, which is not one of plain numbers")
        offsets = [end, end := end + tensor.numel() * tensor.element_size()]
        header[name] = {"dtype": _TYPES[kind], "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    with target.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in filter(torch.numel, tensors.values()):
            for piece in _pieces_of(tensor):
                file.write(piece.view(torch.uint8).numpy())


def _convert(source: bytes, target: bytes, lone_name: bytes) -> int | None:
    try:
        _write_safetensors(
            Path(os.fsdecode(source)), Path(os.fsdecode(target)), os.fsdecode(lone_name)
        )
    except BaseException as error:
        return _abi.message(str(error) or type(error).__name__)
    return None


convert = CFUNCTYPE(c_void_p, c_char_p, c_char_p, c_char_p)(_convert)
