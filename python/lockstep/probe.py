"""The probe, for a live engine. docs/probe.md is the guide."""

import json
import os
from collections.abc import Callable, Collection, Mapping
from ctypes import POINTER, byref, c_double, c_int32, c_uint8, c_void_p, pointer

from lockstep import _abi, _native, _tensors
from lockstep._native import Error
from lockstep._tensors import Tensor
from lockstep.exchange import CallbackExchange, Exchange
from lockstep.promise import Promise
from lockstep.report import Report


def _report_of(name: str, *arguments: object) -> Report:
    place = POINTER(_abi.Report)()
    _native.call(f"probe_{name}", *arguments, byref(place))
    report = place.contents
    return Report.from_json(json.loads(report.json), report.text.decode(errors="replace"))


class ProbeContext:
    """One kind of round, from `Probe.watch`."""

    def __init__(self, probe: "Probe", index: int) -> None:
        self._probe = probe
        self._index = index

    def record(self, stream: int | None = None) -> None:
        """Call it after each round. On a GPU it is one kernel, and can be captured.

        `stream` is a cudaStream_t; by default PyTorch's current one.
        """
        if self._index < 0:
            return
        stream = _tensors.stream_or_current(stream, self._probe._device)
        _native.call("probe_record", self._probe._handle.pointer, self._index, c_void_p(stream))


class Probe:
    """One rank's probe. lockstep/probe.h explains the arguments.

    It keeps the tensors that it watches alive, and is freed only by `close`: a graph that has
    captured a record may outlive any Python object.
    """

    _all_watched: dict[_native.Handle, list[Tensor]] = {}  # noqa: RUF012

    def __init__(
        self,
        rank: int,
        device: object = "cpu",
        *,
        slots: int = 1024,
        input_slots: int = 8,
        folder: str | os.PathLike[str] | None = None,
        enabled: bool = True,
    ) -> None:
        self._device = _tensors.ordinal_of(device)
        path = None if folder is None else os.fsencode(folder)
        options = _abi.ProbeOptions(
            _abi.VERSION, rank, self._device, slots, input_slots, path, not enabled
        )
        self._handle = _native.Handle("probe", options)
        self._watched = self._all_watched[self._handle] = []

    def watch(
        self,
        name: str,
        *,
        match: Mapping[str, Tensor] = {},
        zero: Mapping[str, Tensor] = {},
        advance: Mapping[str, Tensor] = {},
        inputs: Mapping[str, Tensor] = {},
        constants: Mapping[str, Tensor] = {},
        steps: Mapping[str, int] = {},
        sharded: Collection[str] = (),
        by_row: Collection[str] = (),
        live_rows: Tensor = None,
        promise: Promise | None = None,
        vocab_size: int = 0,
    ) -> ProbeContext:
        """Adds a context, whose tensors are given by role and name. Not under capture.

        `steps`, `sharded` and `by_row` name some of those tensors. `live_rows` is one int32.
        """
        roles = {"match": match, "zero": zero, "advance": advance}
        roles |= {"input": inputs, "constant": constants}
        for role, some in roles.items():
            if not isinstance(some, Mapping):
                raise Error(f"give the tensors of the role {role} as a dict, by their names")
        given = [
            (key, tensor, role) for role, some in roles.items() for key, tensor in some.items()
        ]
        if strangers := {*steps, *sharded, *by_row} - {key for key, _, _ in given}:
            raise Error(f"the context has no tensor {min(strangers)!r}")
        tensors = [
            _tensors.to_c(
                key,
                _tensors.memory_of(key, tensor, self._device),
                role,
                (key in by_row) * _abi.BY_ROW + (key in sharded) * _abi.SHARDED,
                steps.get(key, 0),
            )
            for key, tensor, role in given
        ]
        context = _abi.ProbeContext(
            name.encode(),
            (_abi.Tensor * len(tensors))(*tensors),
            len(tensors),
            self._address_of_count(live_rows),
            None if promise is None else pointer(promise.to_c()),
            vocab_size,
        )
        index = c_int32()
        _native.call("probe_add", self._handle.pointer, byref(context), byref(index))
        if index.value >= 0:
            self._watched += [live_rows, *(tensor for _, tensor, _ in given)]
        return ProbeContext(self, index.value)

    def verify(self, through: Exchange | Callable[[bytes], bytes], timeout: float = 30) -> Report:
        """Both ranks call it after their drain. The report is of all rounds so far."""
        return self._check("verify", through, timeout)

    def poll(self, through: Exchange | Callable[[bytes], bytes], timeout: float = 30) -> Report:
        """The same for an engine that runs on: it checks the rounds that both have finished."""
        return self._check("poll", through, timeout)

    def close(self) -> None:
        """No record may be in flight, or be replayed later."""
        self._handle.close()
        self._all_watched.pop(self._handle, None)
        self._watched = []

    def __enter__(self) -> "Probe":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:  # After an exception, records may still be in flight.
            self.close()

    def _address_of_count(self, live_rows: Tensor) -> int | None:
        if live_rows is None:
            return None
        memory = _tensors.memory_of("live_rows", live_rows, self._device)
        if memory.dtype != "int32" or memory.nbytes != 4:
            raise Error("live_rows must be one int32")
        return memory.address

    def _check(
        self, name: str, through: Exchange | Callable[[bytes], bytes], timeout: float
    ) -> Report:
        if not isinstance(through, Exchange) and not callable(through):
            raise Error("give a TorchExchange, an MpiExchange, or a function from bytes to bytes")
        exchange = through if isinstance(through, Exchange) else CallbackExchange(through)
        interruptions: list[BaseException] = []

        def swap(_: int, mine: int, sent: int, theirs: int, due: int, limit: float) -> int | None:
            try:
                exchange.swap(_bytes_at(mine, sent), _bytes_at(theirs, due), limit)
            except BaseException as error:
                if not isinstance(error, Exception):
                    interruptions.append(error)
                return _abi.message(f"{type(error).__name__}: {error}")
            return None

        report = _report_of(
            name, self._handle.pointer, _abi.Exchange(swap), None, c_double(timeout)
        )
        if interruptions:
            raise interruptions[0]
        return report


def _bytes_at(address: int, count: int) -> memoryview:
    return memoryview((c_uint8 * count).from_address(address)).cast("B")


def verify_pair(rank0: Probe, rank1: Probe, *, drained: bool = True) -> Report:
    """For one process that drives both ranks. With `drained=False` it polls."""
    name = "verify_pair" if drained else "poll_pair"
    return _report_of(name, rank0._handle.pointer, rank1._handle.pointer)


def read_rings(folder: str | os.PathLike[str]) -> Report:
    """Judges the ring files of an engine that has hung, been killed or ended."""
    return _report_of("read", os.fsencode(folder))
