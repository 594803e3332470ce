"""One process's ring on one device."""

import contextlib
import itertools
import math
import os
import struct
import uuid
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from lockstep import _native
from lockstep._tensors import Tensor
from lockstep.taps import notes

ALL_ROWS = 2**63

# The flags, fields and types of a TapRequest in checks/taps/tap_writer.hpp.
PADDED, KEPT, _ON_HOST = 1, 2, 4
_MAX_AXES = 6
_REQUEST = struct.Struct(f"{5 + _MAX_AXES}Q")
_TYPE_NAMES = (
    *("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"),
    *("float8_e4m3fnuz", "float8_e5m2fnuz"),
)
_TYPES = {getattr(torch, name): number for number, name in enumerate(_TYPE_NAMES)}
_ring_numbers = itertools.count()


class Place(NamedTuple):
    """As in checks/taps/place.hpp, which explains the roles and the layers."""

    model: str
    module: str
    what: str
    role: str
    layer: str = "block"
    ranks: tuple[int, ...] = ()


class Tap(NamedTuple):
    place: Place
    tensor: Tensor = None
    """A plain tensor. Without one, the tap only shows that the rank came there."""
    flags: int = 0
    has_digest: bool = True


def is_distributed() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


def _join_job() -> tuple[str, int]:
    """A name that only the ranks of one job share, and this one's number. No rank waits for it."""
    name = uuid.uuid4().hex
    if not is_distributed():
        rank = os.environ.get("RANK", "")
        return name, int(rank) if rank.isdecimal() else 0
    key = f"lockstep/job/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '')}"
    store = dist.distributed_c10d._get_default_store()
    return store.compare_set(key, "", name).decode(), dist.get_rank()


class Recorder:
    def __init__(self, device: torch.device, lane: str, first_step: int) -> None:
        self._gpu = device.index if device.type == "cuda" else -1
        if self.is_capturing():
            raise _native.Error(
                "a module's first call on the GPU came while a graph was being captured; call it "
                "once before, as PyTorch asks for a warm-up"
            )
        self.is_distributed = is_distributed()
        job, self.rank = _join_job()
        self._job = f"{job}/{device.type}/{lane}"
        self._name = f"{os.getpid()}-{next(_ring_numbers)}-{uuid.uuid4().hex[:8]}.ring"
        self._places: dict[Place, int] = {}
        self._writer = c_void_p()
        _native.call(
            "taps_create", bytes(notes.FOLDER / self._name), self._gpu, byref(self._writer)
        )
        notes.write("ring", ring=self._name, job=self._job, rank=self.rank, first_step=first_step)
        self.group: frozenset[int] | None = None
        self.models_with_batch_axis: set[str] = set()
        """Their rows, and so their padding, come after an axis of length 1."""

    def join(self, ranks: Sequence[int], label: str = "", source: str = "declared") -> None:
        """Names the ranks that must agree with this one. `source` is as in tap_group.hpp."""
        self.group = frozenset(ranks)
        notes.write("group", job=self._job, ranks=sorted(ranks), label=label, source=source)

    def is_capturing(self) -> bool:
        with self._on_its_device():
            return self._gpu >= 0 and bool(torch.cuda.is_current_stream_capturing())

    def _on_its_device(self) -> contextlib.AbstractContextManager[Any]:
        """A program may use a GPU without ever making it the current one."""
        return torch.cuda.device(self._gpu) if self._gpu >= 0 else contextlib.nullcontext()

    def write(self, taps: Sequence[Tap], live_rows: int = 0) -> None:
        """Enqueues the taps on the current stream, without waiting for it."""
        held: list[Tensor] = []
        requests = b"".join([self._request(tap, held) for tap in taps])
        stream = torch._C._cuda_getCurrentRawStream(self._gpu) if self._gpu >= 0 else None
        arguments = (c_void_p(stream), requests, c_size_t(len(taps)), c_uint64(live_rows))
        with self._on_its_device():
            _native.call("taps_write", self._writer, *arguments)

    def _number_of(self, place: Place) -> int:
        number = self._places.get(place)
        if number is None:
            notes.write("place", ring=self._name, **place._asdict())
            number = self._places[place] = len(self._places)
        return number

    def _request(self, tap: Tap, held: list[Tensor]) -> bytes:
        place, tensor, flags, has_digest = tap
        address, dtype, shape = 0, 0, []
        if tensor is not None:
            shape = list(tensor.shape)
            if flags & PADDED and place.model in self.models_with_batch_axis:
                least_axes = 3 if tensor.is_floating_point() else 2  # Logits have no such axis.
                if len(shape) >= least_axes and shape[0] == 1:
                    del shape[0]
            if tensor.dtype not in _TYPES:
                shape.append(tensor.element_size())
            if len(shape) > _MAX_AXES:
                shape[_MAX_AXES - 1 :] = [math.prod(shape[_MAX_AXES - 1 :])]
            dtype = _TYPES.get(tensor.dtype, _TYPES[torch.uint8])
            if not tensor.is_cpu and not (tensor.is_cuda and tensor.get_device() == self._gpu):
                notes.leave_unchecked("tensors on another device than their step's")
            elif tensor.is_cpu and self.is_capturing():
                notes.leave_unchecked("tensors on the CPU within a CUDA graph")
            elif has_digest:
                if not tensor.is_contiguous():  # The digest is of the values, not of their layout.
                    held.append(tensor := tensor.detach().contiguous())
                address = tensor.data_ptr()
                flags |= _ON_HOST if tensor.is_cpu else 0
        extents = (*shape, *(0,) * (_MAX_AXES - len(shape)))
        return _REQUEST.pack(address, self._number_of(place), flags, dtype, len(shape), *extents)
