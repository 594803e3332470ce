"""Taps around collectives, be they PyTorch's or an engine's own."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from lockstep._tensors import Tensor
from lockstep.taps import Foreign, compiled, traffic
from lockstep.taps.tapper import InFlight, eager, guarded, is_really_running, tapper, tensors_in


class Call(NamedTuple):
    """What a collective's arguments say."""

    what: str
    role: str
    """Of its result: "summed", "shared", "scattered", or empty for a broadcast."""
    ranks: Sequence[int]
    sent: Tensor
    filled: Tensor = None
    """The tensor or list that gets the result, unless that is returned."""
    is_async: bool = False
    is_aside: bool = False
    """It has come between two steps."""


Describe = Callable[[Sequence[Any], Mapping[str, Any]], Call | None]


@guarded
def _before(describe: Describe, arguments: Sequence[Any], named: Mapping[str, Any]) -> Call | None:
    if tapper.recorder is None or tapper.is_in_collective or not is_really_running():
        return None
    if torch._C._current_graph_task_id() != -1:
        return None
    try:
        call = describe(arguments, named)
    except (LookupError, ValueError, TypeError):
        return None  # The function itself will say what is wrong with its arguments.
    if call is None or not (sent := tensors_in(call.sent)):
        return None
    is_aside = traffic.issue(call.what, call.role, call.ranks, sent[0], call.is_async)
    tapper.is_in_collective = True
    return call._replace(is_aside=is_aside)


@guarded
def _after(call: Call, result: object) -> None:
    results = tensors_in(result if call.filled is None else call.filled)
    deliver = functools.partial(traffic.deliver, call.what, call.role, call.ranks, results)
    if not call.is_async:
        deliver()
    elif tapper.is_in_step:
        tapper.in_flight.append(InFlight(result, results, deliver))
        _tap_waits()


@guarded
def _leave(call: Call) -> None:
    tapper.is_in_collective = False
    if call.is_aside:
        tapper.end_step()


@guarded
def _after_wait(work: object) -> None:
    for at, collective in enumerate(tapper.in_flight):
        if collective.work is work:
            tapper.in_flight.pop(at).on_arrival()
            return


@functools.cache
def _tap_waits() -> None:
    untapped = torch.distributed.distributed_c10d.Work.wait

    def wait(self: object, *arguments: Foreign, **named: Foreign) -> Foreign:
        result = untapped(self, *arguments, **named)
        _after_wait(self)
        return result

    torch.distributed.distributed_c10d.Work.wait = eager(wait)


def with_taps(
    function: Callable[..., Any], describe: Describe, in_traces: bool = True
) -> Callable[..., Any]:
    """A collective that is made of others is tapped once."""

    @functools.wraps(function)
    def collective_with_taps(*arguments: Foreign, **named: Foreign) -> Foreign:
        if torch.compiler.is_compiling():
            result = function(*arguments, **named)
            if in_traces and compiled.is_traced():
                traced = describe(arguments, named)
                if traced is not None:
                    compiled.tap_collective(traced.what, traced.role, traced.ranks, [result])
            return result
        call = _before(describe, arguments, named)
        if call is None:
            return function(*arguments, **named)
        try:
            result = function(*arguments, **named)
            _after(call, result)
        finally:
            _leave(call)
        return result

    return eager(collective_with_taps)


def tap_methods_of_groups(cls: type, methods: Mapping[str, tuple[str, str]]) -> None:
    """For a class of groups with `ranks`, whose methods take a tensor and return the result. Each
    method has a `what` and a `role`. One that the class lacks is passed over."""

    def describe(what: str, role: str) -> Describe:
        return lambda arguments, named: Call(
            what, role, arguments[0].ranks, [*arguments[1:], *named.values()][0]
        )

    for name, (what, role) in methods.items():
        if hasattr(cls, name):
            setattr(cls, name, with_taps(getattr(cls, name), describe(what, role)))
