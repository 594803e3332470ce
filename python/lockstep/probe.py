"""The probe, for a live engine. docs/reference/probe.md is the guide."""

import json
import os
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from ctypes import POINTER, byref, c_double, c_int32, c_uint8, c_uint64, c_void_p, pointer

from lockstep import _abi, _native, _tensors
from lockstep._native import Error
from lockstep._tensors import Memory, Tensor
from lockstep._watched import Watched
from lockstep.exchange import Through, adapt
from lockstep.promise import Promise
from lockstep.report import Report


def _report_of(name: str, *arguments: object) -> Report:
    place = POINTER(_abi.Report)()
    _native.call(f"probe_{name}", *arguments, byref(place))
    report = place.contents
    return Report.from_json(json.loads(report.json), report.text.decode(errors="replace"))


def _count_in(live_rows: Tensor, device: int, stream: int | None = None) -> Memory | None:
    if live_rows is None:
        return None
    memory = _tensors.memory_of("live_rows", live_rows, device, stream)
    if memory.dtype != "int32" or memory.nbytes != 4:
        raise Error("live_rows must be one int32")
    return memory


class ProbeContext:
    """One kind of round, from `Probe.watch`."""

    def __init__(
        self, probe: "Probe", index: int, watched: list[Watched], live_rows: object
    ) -> None:
        self._probe = probe
        self._index = index
        self._watched = watched
        self._live_rows = live_rows
        self._libraries = {one.library for one in watched}
        self._records = 0
        self._in_flight: deque[tuple[int, object]] = deque()

    def record(
        self,
        tensors: Mapping[str, Tensor] = {},
        *,
        live_rows: Tensor = None,
        stream: int | None = None,
    ) -> None:
        """Call it after each round. On a GPU it is one kernel, and can be captured.

        `tensors` and `live_rows` stand in, for this round, for those that `watch` was given.
        `stream` is a cudaStream_t; by default the current one of the tensors' library.
        """
        if self._index < 0:
            return
        handle = self._probe._handle.pointer
        if not hasattr(tensors, "items"):
            raise Error("give the round's tensors as a dict by name, and a stream as stream=")
        stream = _tensors.stream_or_current(stream, self._probe._device, self._libraries)
        for watched in self._watched:
            if watched.name not in tensors and watched.is_dropped():
                _native.call("probe_note_dropped", handle, self._index, watched.name.encode())
        if tensors or live_rows is not None:
            self._record_given(tensors, live_rows, stream)
        else:
            _native.call("probe_record", handle, self._index, c_void_p(stream))
        self._records += 1

    def _record_given(
        self, tensors: Mapping[str, Tensor], live_rows: Tensor, stream: int | None
    ) -> None:
        device = self._probe._device
        given = {name: _tensors.memory_of(name, tensors[name], device, stream) for name in tensors}
        count = _count_in(live_rows, device, stream)
        natives = [_tensors.to_c(name, memory, "match", 0, 0) for name, memory in given.items()]
        if device != _tensors.HOST:
            self._hold_for_next_record((dict(tensors), live_rows, given, count))
        _native.call(
            "probe_record_tensors",
            self._probe._handle.pointer,
            self._index,
            (_abi.Tensor * len(natives))(*natives),
            len(natives),
            c_void_p(count.address if count else None),
            c_void_p(stream),
        )

    def _hold_for_next_record(self, tensors: object) -> None:
        """Their library might reuse their memory, on another stream, before it has been read."""
        finished = c_uint64()
        _native.call("probe_finished", self._probe._handle.pointer, self._index, byref(finished))
        while self._in_flight and self._in_flight[0][0] < finished.value:
            self._in_flight.popleft()
        self._records = max(self._records, finished.value)  # A graph records without a call.
        self._in_flight.append((self._records, tensors))

    def _release(self) -> None:
        self._watched.clear()
        self._in_flight.clear()
        self._live_rows = None


class Probe:
    """One rank's probe. lockstep/probe.h explains the arguments.

    It keeps the tensors that it watches alive, and is freed only by `close`: a graph that has
    captured a record may outlive any Python object.
    """

    _open: set["Probe"] = set()  # noqa: RUF012

    def __init__(
        self,
        rank: int,
        device: object = "cpu",
        *,
        ranks: int = 2,
        slots: int = 1024,
        input_slots: int = 8,
        folder: str | os.PathLike[str] | None = None,
        enabled: bool = True,
    ) -> None:
        if ranks == 0:  # To the library, that is two.
            raise Error("a group has 1 to 16 ranks, not 0")
        self._device = _tensors.ordinal_of(device)
        self._ranks = ranks
        path = None if folder is None else os.fsencode(folder)
        options = _abi.ProbeOptions(
            _abi.VERSION, rank, self._device, slots, input_slots, path, not enabled, ranks
        )
        self._handle = _native.Handle("probe", options)
        self._contexts: list[ProbeContext] = []
        self._open.add(self)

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
        digested: Collection[str] = (),
        live_rows: Tensor = None,
        promise: Promise | None = None,
        vocab_size: int = 0,
    ) -> ProbeContext:
        """Adds a context, whose tensors are given by role and name. Not under capture.

        `steps`, `sharded`, `by_row` and `digested` name some of those tensors. `live_rows` is one
        int32.
        """
        roles = {"match": match, "zero": zero, "advance": advance}
        roles |= {"input": inputs, "constant": constants}
        for role, some in roles.items():
            if not isinstance(some, Mapping):
                raise Error(f"give the tensors of the role {role} as a dict, by their names")
        names = [(key, role) for role, some in roles.items() for key in some]
        if strangers := {*steps, *sharded, *by_row, *digested} - {key for key, _ in names}:
            raise Error(f"the context has no tensor {min(strangers)!r}")
        watched = [Watched(roles[role], key, self._device) for key, role in names]
        flags = {_abi.BY_ROW: by_row, _abi.SHARDED: sharded, _abi.DIGESTED: digested}
        tensors = [
            _tensors.to_c(
                key,
                one.memory,
                role,
                sum(flag for flag, keys in flags.items() if key in keys),
                steps.get(key, 0),
            )
            for (key, role), one in zip(names, watched, strict=True)
        ]
        count = _count_in(live_rows, self._device)
        context = _abi.ProbeContext(
            name.encode(),
            (_abi.Tensor * len(tensors))(*tensors),
            len(tensors),
            count.address if count else None,
            None if promise is None else pointer(promise.to_c()),
            vocab_size,
        )
        index = c_int32()
        _native.call("probe_add", self._handle.pointer, byref(context), byref(index))
        if index.value < 0:
            return ProbeContext(self, index.value, [], None)
        self._contexts.append(ProbeContext(self, index.value, watched, (live_rows, count)))
        return self._contexts[-1]

    def verify(self, through: Through = None, timeout: float = 30) -> Report:
        """All ranks call it after their drain. The report is of all rounds so far."""
        return self._check("verify", through, timeout)

    def poll(self, through: Through = None, timeout: float = 30) -> Report:
        """The same for an engine that runs on: it checks the rounds that all have finished."""
        return self._check("poll", through, timeout)

    def close(self) -> None:
        """No record may be in flight, or be replayed later."""
        self._handle.close()
        self._open.discard(self)
        while self._contexts:
            self._contexts.pop()._release()

    def __enter__(self) -> "Probe":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:  # After an exception, records may still be in flight.
            self.close()

    def _check(self, name: str, through: Through, timeout: float) -> Report:
        if through is None and self._ranks == 1:
            return _report_of(name, self._handle.pointer, None, None, c_double(timeout))
        exchange, ranks = adapt(through, self._ranks)
        interruptions: list[BaseException] = []

        def swap(_: int, mine: int, sent: int, theirs: int, due: int, limit: float) -> int | None:
            try:
                peer = c_int32()
                _native.call("exchange_peer", ranks, byref(peer))
                if interruptions:
                    raise interruptions[0]
                exchange(_bytes_at(mine, sent), _bytes_at(theirs, due), limit, peer.value)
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


def verify_group(probes: Sequence[Probe], *, drained: bool = True) -> Report:
    """For one process that drives all ranks. With `drained=False` it polls."""
    pointers = (c_void_p * len(probes))(*(probe._handle.pointer for probe in probes))
    return _report_of("verify_group" if drained else "poll_group", pointers, len(probes))


def verify_pair(rank0: Probe, rank1: Probe, *, drained: bool = True) -> Report:
    return verify_group((rank0, rank1), drained=drained)


def read_rings(folder: str | os.PathLike[str]) -> Report:
    """Judges the ring files of an engine that has hung, been killed or ended."""
    return _report_of("read", os.fsencode(folder))
