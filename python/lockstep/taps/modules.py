"""Taps around the calls of modules that run eagerly, or into a CUDA graph.

It is the class that is patched, so a model is left as it is, and a tap sees what the model's own
hooks have returned.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from lockstep._tensors import Tensor
from lockstep.taps import Foreign, compiled, layers, plain
from lockstep.taps.layers import Layer
from lockstep.taps.tapper import eager, guarded, is_really_running, tapper, tensors_in

_UNTAPPED = Layer("", "", "")


@functools.cache
def install() -> None:
    untapped: Callable[..., Any] = nn.Module.__call__

    @eager
    def call_with_taps(module: nn.Module, /, *arguments: Foreign, **named: Foreign) -> Foreign:
        if torch.compiler.is_compiling():
            return untapped(module, *arguments, **named)
        return _call(module, functools.partial(untapped, module), arguments, named)

    nn.Module.__call__ = call_with_taps


def tap_compiled_forwards() -> None:
    """Nothing in `torch.compile(model.forward)` is a call of the model, so its own call is one."""
    untapped = torch.compile

    @functools.wraps(untapped)
    def compile_with_taps(model: Foreign = None, **options: Foreign) -> Foreign:
        function = untapped(model, **options)
        if torch.compiler.is_compiling():
            return function
        method = inspect.unwrap(model, stop=inspect.ismethod)  # It may have been compiled before.
        module = getattr(method, "__self__", None)
        is_forward = isinstance(module, nn.Module) and getattr(method, "__name__", "") == "forward"
        if function is model or not is_forward:
            return function

        @functools.wraps(function)
        def forward(*arguments: Foreign, **named: Foreign) -> Foreign:
            if torch.compiler.is_compiling() or tapper.calls or tapper.is_served:
                return function(*arguments, **named)
            return _call(module, function, arguments, named)

        vars(forward)["_torchdynamo_wrapper_id"] = id(forward)  # So that the compiler unwraps it.
        return eager(forward)

    torch.compile = compile_with_taps


@eager
def _call(
    module: nn.Module,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    named: Mapping[str, Any],
) -> Foreign:
    if not _enter(module, arguments, named):
        return function(*arguments, **named)
    try:
        result = function(*arguments, **named)
    except BaseException:
        _abort()
        raise
    _leave(module, result, arguments, named)
    return result


@guarded
def _enter(module: nn.Module, arguments: Sequence[Any], named: Mapping[str, Any]) -> bool:
    """Whether the call must be left."""
    if not is_really_running() or torch._C._current_graph_task_id() != -1:  # As in a backward pass.
        return False
    layer = layers.known.get(module)
    if layer is None and not tapper.is_served:
        layer = plain.adopt_model_of(module)
    if layer is None or layers.is_wrapper(module):
        return False
    if not tapper.is_tapping and (
        tapper.calls or not plain.begin_step(module, layer, arguments, named)
    ):
        layer = _UNTAPPED  # Or its children would be taken for outermost.
    tapper.calls.append(layer)
    tapper.last_compiled = None
    if layer.kind not in ("", "block") and tapper.is_fine(layer):
        inputs = _inputs(arguments, named)
        layer.settle_kind(inputs)
        tapper.tap_module(layer, inputs if layer.is_leaf else inputs[:1])
    return True


def _inputs(arguments: Sequence[Any], named: Mapping[str, Any]) -> list[Tensor]:
    return tensors_in(arguments) + tensors_in(named)


def _outputs(module: nn.Module, layer: Layer, result: object) -> list[Tensor]:
    outputs = tensors_in(result)
    if module._buffers:  # A cache may return all of itself, with the rows that it has yet to fill.
        own = {id(buffer) for buffer in module._buffers.values() if buffer is not None}
        outputs = [one for one in outputs if own.isdisjoint((id(one), id(one._base)))]
    if layer.is_leaf:
        return outputs
    # A block may also return caches, which are large and need not be full.
    return [one for one in outputs if one.shape == outputs[0].shape]


@guarded
def _leave(
    module: nn.Module, result: object, arguments: Sequence[Any], named: Mapping[str, Any]
) -> None:
    layer = tapper.calls.pop()
    tapper.last_compiled = None
    ends_step = not tapper.calls and not tapper.is_served
    weights = module.named_parameters(recurse=False)
    if layer.kind and (tapper.is_fine(layer) or (ends_step and not layer.is_coarse)):
        tapper.tap_module(layer, [], _outputs(module, layer, result), weights)
    elif layer.is_coarse:
        # In one launch with the outputs, unless the norm has written those over them.
        outputs = _outputs(module, layer, result)
        inputs = _inputs(arguments, named)
        is_in_place = any(
            one.data_ptr() == other.data_ptr()
            for one in inputs
            for other in outputs
            if type(one) is type(other) is torch.Tensor
        )
        tapper.tap_module(layer, [] if is_in_place else inputs, outputs, weights)
    if ends_step:
        compiled.end_step()


@guarded
def _abort() -> None:
    tapper.calls.pop()
    if not tapper.calls and not tapper.is_served:
        tapper.end_step(is_whole=False)
