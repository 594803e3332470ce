"""What one process taps, and where: the steps, modules and decisions of its rank."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any, NamedTuple, ParamSpec, TypeVar

import torch
import torch.distributed as dist

from lockstep._tensors import Tensor
from lockstep.taps import notes
from lockstep.taps.groups import GroupGuess, Ranks
from lockstep.taps.layers import Layer
from lockstep.taps.recorder import ALL_ROWS, KEPT, PADDED, Place, Recorder, Tap, is_distributed

_P = ParamSpec("_P")
_R = TypeVar("_R")
_MOST_TENSORS = 4
_set_frame_callback = torch._C._dynamo.eval_frame.set_eval_frame

eager_functions: list[Callable[..., Any]] = []
"""The compiler may trace through these, but must not compile one as a function of its own."""


def eager(function: Callable[_P, _R]) -> Callable[_P, _R]:
    eager_functions.append(function)
    return function


def guarded(function: Callable[_P, _R]) -> Callable[_P, _R | None]:
    """Hides our work from the compiler, and our faults from the engine."""

    @functools.wraps(function)
    def call(*arguments: _P.args, **named: _P.kwargs) -> _R | None:
        if notes.is_off:
            return None
        callback = _set_frame_callback(None)
        try:
            return function(*arguments, **named)
        except Exception as error:
            notes.fail(error)
            return None
        finally:
            _set_frame_callback(callback)

    return eager(call)


def is_really_running() -> bool:
    """Tracers and transforms call modules too, with tensors that have no values."""
    return (
        torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is None
        and torch._C._functorch.peek_interpreter_stack() is None
        and not torch.jit.is_tracing()
    )


def tensors_in(value: object) -> list[Tensor]:
    """The value itself, or its members."""
    members: Iterable[object] = (
        value.values()
        if isinstance(value, Mapping)
        else value
        if isinstance(value, tuple | list)
        else [value]
    )
    return [member for member in members if isinstance(member, torch.Tensor)]


def _is_cut(tensor: Tensor) -> bool:
    return not all(placement.is_replicate() for placement in getattr(tensor, "placements", ()))


def _tap_of(place: Place, tensor: Tensor, flags: int) -> Tap:
    """Takes a tensor of any class apart."""
    if _is_cut(tensor):
        place = place._replace(layer="sharded")
    if hasattr(tensor, "placements"):
        tensor = tensor._local_tensor
    if hasattr(
        tensor, "trigger_wait"
    ):  # It makes the stream wait, as the tensor's first use would.
        tensor = tensor.trigger_wait()
    is_dense = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)
    if is_dense and not (
        tensor.is_meta or torch.utils._python_dispatch.is_traceable_wrapper_subclass(tensor)
    ):
        return Tap(place, tensor, flags)
    notes.leave_unchecked("tensors that are sparse, nested, quantised or of a wrapper class")
    return Tap(place)


class InFlight(NamedTuple):
    """A collective that has not been waited for."""

    work: object
    results: Sequence[Tensor]
    on_arrival: Callable[[], None]


@dataclass
class _Lane:
    """The main thread's steps, or those of all other threads, of which one at a time has one."""

    name: str
    steps: int = 0
    recorders: dict[torch.device, Recorder] = field(default_factory=dict)
    recorder: Recorder | None = None
    """Of the latest step, or for good that of a served engine."""
    lock: threading.Lock = field(default_factory=threading.Lock)


_lanes = [_Lane("main"), _Lane("side")]


class Tapper(threading.local):
    """Each thread has its own calls."""

    is_served = False
    """An engine's own file says where the steps are. Otherwise they are outermost calls."""
    splits_stream = False
    """That engine says that the ranks may each have a part of the residual stream."""
    has_scattered = False
    """A collective has given them different parts, which is all that a plain program shows."""

    def __init__(self) -> None:
        self.calls: list[Layer] = []
        self.is_in_collective = False
        self.is_in_step = False
        self.last_compiled: Layer | None = None
        """Compiled code has no calls, so its collectives are named after the last norm."""
        self.guess = GroupGuess()
        self.in_flight: list[InFlight] = []

    @property
    def _lane(self) -> _Lane:
        return _lanes[
            not self.is_served and threading.current_thread() is not threading.main_thread()
        ]

    @property
    def recorder(self) -> Recorder | None:
        return self._lane.recorder

    def record_on(self, device: torch.device) -> Recorder:
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        lane = self._lane
        recorder = lane.recorders.get(device)
        if recorder is None or (is_distributed() and not recorder.is_distributed):
            recorder = lane.recorders[device] = Recorder(device, lane.name, lane.steps)
            world = dist.get_world_size() if recorder.is_distributed else 1
            if world == 1:
                recorder.join([recorder.rank])
            elif world == notes.settings()["ranks"] and not self.is_served and lane is _lanes[0]:
                recorder.join(range(world), source="given")
        lane.recorder = recorder
        return recorder

    def serve(
        self, device: torch.device, ranks: Sequence[int], splits_stream: bool, label: str = ""
    ) -> None:
        Tapper.is_served, Tapper.splits_stream = True, splits_stream
        recorder = self.record_on(device)
        if recorder.group is None:
            recorder.join(ranks, label)

    @property
    def is_tapping(self) -> bool:
        """A served engine captures its graphs outside any step, and they must have the taps."""
        return self.is_in_step or (self.is_served and self.recorder is not None)

    def write(self, taps: Sequence[Tap], live_rows: int = 0) -> None:
        if taps and self.recorder is not None:
            self.recorder.write(taps, live_rows)

    def begin_step(self, name: str, role: str, device: torch.device | None = None) -> bool:
        if self.is_in_step:
            return False
        if not self._lane.lock.acquire(blocking=False):
            notes.leave_unchecked("calls on several threads at once")
            return False
        self.is_in_step = True
        self.last_compiled = None
        if device is not None:
            self.record_on(device)
        self._lane.steps += role != "begin-aside"
        self.write([Tap(Place("", name, "start", role))], ALL_ROWS)
        if self.splits_stream and role != "begin-aside":
            self.write([Tap(Place("", "", "parallel sequence", "scattered"))])
        return True

    def end_step(self, is_whole: bool = True) -> None:
        if self.is_in_step:
            if self.guess.has_candidate:
                self.join_guessed_group()
            if self.in_flight:
                notes.leave_unchecked("the results of collectives that their step does not await")
                self.in_flight.clear()
            self.write([Tap(Place("", "", "end", "end" if is_whole else "abort"))])
            self.is_in_step = False
            self._lane.lock.release()

    def is_fine(self, layer: Layer) -> bool:
        settings = notes.settings()
        if settings["taps"] == "fine" or settings["keep"] == layer.name:
            return True
        if (
            settings["taps"] == "auto"
            and self.recorder is not None
            and not self.recorder.is_capturing()
        ):
            return True
        notes.leave_unchecked("modules other than norms, in CUDA graphs or with --taps coarse")
        return False

    def taps_at(
        self,
        layer: Layer,
        role: str,
        tensors: Mapping[str, Tensor],
        flags: int = 0,
        ranks: Ranks = (),
    ) -> list[Tap]:
        flags |= KEPT if notes.settings()["keep"] == layer.name else 0
        taps = [
            _tap_of(Place(layer.model, layer.name, what, role, layer.kind, ranks), tensor, flags)
            for what, tensor in tensors.items()
        ]
        return list(filterfalse(self._is_being_written, taps)) if self.in_flight else taps

    def _is_being_written(self, tap: Tap) -> bool:
        results = (one for collective in self.in_flight for one in collective.results)
        if tap.tensor is None or not any(torch._C._is_alias_of(tap.tensor, one) for one in results):
            return False
        notes.leave_unchecked("tensors that a collective may still be writing")
        return True

    def tap_step_inputs(
        self, layer: Layer, inputs: Mapping[str, Tensor], live_rows: int = 0
    ) -> None:
        """Later tensors of the step have that many rows which are no padding, unless it is 0."""
        self.write(self.taps_at(layer, "step-input", inputs), live_rows)

    def tap_module(
        self,
        layer: Layer,
        inputs: Sequence[Tensor] = (),
        outputs: Sequence[Tensor] | None = None,
        weights: Iterable[tuple[str, Tensor]] = (),
    ) -> None:
        def numbered(role: str, tensors: Sequence[Tensor]) -> list[Tap]:
            names = (f"{role} {at}" if at else role for at in range(_MOST_TENSORS))
            return self.taps_at(layer, role, dict(zip(names, tensors, strict=False)), PADDED)

        taps = numbered("input", inputs)
        is_split = self.splits_stream if self.is_served else self.has_scattered
        if is_split and layer.has_whole_weights:
            taps += self.taps_of_weights(layer, weights)
        if outputs is not None:
            # Only one rank may get the logits, and that is no other path.
            taps += numbered("output", outputs) or [
                Tap(Place(layer.model, layer.name, "output", "output", layer.kind))
            ]
        self.write(taps)

    def taps_of_weights(self, layer: Layer, weights: Iterable[tuple[str, Tensor]]) -> list[Tap]:
        """Where each rank's norm has other rows, only its weights can show that it is wrong."""
        whole = {name: one for name, one in weights if not _is_cut(one)}
        return self.taps_at(layer, "weight", whole)

    def _is_between_steps(self) -> bool:
        """An engine's graph is replayed in a step, where a mark would bring the padding back."""
        if self.is_in_step:
            return False
        return not (self.is_served and self.recorder is not None and self.recorder.is_capturing())

    def tap_decision(self, name: str, role: str, tensors: Mapping[str, Tensor]) -> None:
        """`role` is "input" for what it is made from, and else "output"."""
        is_aside = self._is_between_steps() and self.begin_step(name, "begin-aside")
        self.write(self.taps_at(Layer("", name, "decider"), role, tensors))
        if is_aside:
            self.end_step()

    def join_guessed_group(self) -> None:
        ranks = self.guess.take()
        if self.recorder is not None:
            is_given = len(ranks) == notes.settings()["ranks"]
            self.recorder.join(ranks, source="given" if is_given else "guessed")


tapper = Tapper()


def _forget_parent() -> None:
    # A rank's child, such as a data loader, must not pass for that rank.
    notes.is_off = notes.is_off or is_distributed()
    Tapper.is_served = Tapper.splits_stream = Tapper.has_scattered = False
    _lanes[:] = [_Lane(lane.name) for lane in _lanes]
    Tapper.__init__(tapper)


os.register_at_fork(after_in_child=_forget_parent)
