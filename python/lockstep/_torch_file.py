"""Turns a `torch.save` file into safetensors, for the native program to read."""

import json
import os
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from ctypes import CFUNCTYPE, c_char_p, c_void_p
from pathlib import Path

from lockstep import _abi, _tensors
from lockstep._native import Error
from lockstep._tensors import Tensor

_NAMES = "BOOL U8 I8 U16 I16 U32 I32 U64 I64 F16 BF16 F32 F64"
_TYPES = dict(zip(_abi.DTYPES, _NAMES.split(), strict=True))


def _tensors_in(value: object, name: str) -> Iterator[tuple[str, Tensor]]:
    """Nested ones are named by their path, as in layers.0.bias. Numbers become scalars."""
    import torch

    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors_in(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, torch.Tensor):
        dense = value.detach().to_dense().resolve_conj().resolve_neg()
        yield name, torch.view_as_real(dense) if dense.is_complex() else dense
    elif isinstance(value, int | float):
        yield name, torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)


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

    tensors = {name or lone_name: tensor for name, tensor in _tensors_in(saved, "")}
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
            flat = tensor.contiguous().as_strided([tensor.numel()], [1])
            file.write(flat.view(torch.uint8).numpy())


def _convert(source: bytes, target: bytes, lone_name: bytes) -> int | None:
    try:
        _write_safetensors(
            Path(os.fsdecode(source)), Path(os.fsdecode(target)), os.fsdecode(lone_name)
        )
    except BaseException as error:
        return _abi.message(str(error) or type(error).__name__)
    return None


convert = CFUNCTYPE(c_void_p, c_char_p, c_char_p, c_char_p)(_convert)
