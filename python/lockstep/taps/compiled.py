"""Taps in code that torch.compile makes: operators with an effect, which it keeps, and in order.

A tap can force a tensor into memory, and so change its rounding. Only those that are there anyway
are tapped: a step's inputs and output, the results of collectives, and the outputs of norms.

A graph holds no name or number of ours but a class's, since it may be cached, or be shared by all
layers. A norm is known by the address of its weight when the operator runs.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from lockstep._tensors import Tensor
from lockstep.taps import Foreign, layers, notes, plain, traffic
from lockstep.taps.layers import Layer
from lockstep.taps.tapper import eager, eager_functions, guarded, tapper

_is_exporting = False
_library = torch.library.Library("lockstep", "DEF")
_norms_by_address: dict[int, Layer] = {}
_roots_by_class: dict[str, Layer] = {}
_norms_of_dtensors = WeakIdKeyDictionary()
"""Our operators take no DTensor, so their weights are tapped at the step's end."""
_compiled_step: list[Layer] = []
"""The outermost call, if it began in compiled code."""


@eager
def is_traced() -> bool:
    return bool(torch.compiler.is_dynamo_compiling() and not _is_exporting)


@guarded
def _run_begin(name: str, names: str, inputs: Sequence[Tensor]) -> None:
    layer = _roots_by_class.get(name) or Layer("", name, "block")
    if _compiled_step == [layer]:  # An exception kept the last one from its end.
        tapper.calls.clear()
        tapper.end_step(is_whole=False)
    named = dict(zip(names.split(","), inputs, strict=False))
    if not tapper.is_tapping and plain.begin_step(None, layer, (), named):
        tapper.calls.append(layer)
        _compiled_step[:] = [layer]


def end_step() -> None:
    """Any step may have called any model, so it has the weights of all."""
    for norm, layer in list(_norms_of_dtensors.items()):
        notes.leave_unchecked("the outputs of norms under sequence parallelism, in compiled code")
        tapper.write(tapper.taps_of_weights(layer, norm.named_parameters(recurse=False)))
    tapper.end_step()


@guarded
def _run_end(name: str, outputs: Sequence[Tensor]) -> None:
    if _compiled_step and _compiled_step[0].name == name and tapper.calls == _compiled_step:
        tapper.tap_module(_compiled_step.pop(), outputs=outputs)
        tapper.calls.clear()
        end_step()


def _norm_with(weight: Tensor) -> Layer | None:
    if weight.data_ptr() not in _norms_by_address:  # The model may have moved.
        for module, layer in list(layers.known.items()):
            own: Tensor = getattr(module, "weight", None)
            if layer.is_coarse and _is_plain(own):
                _norms_by_address[own.data_ptr()] = layer
    return _norms_by_address.get(weight.data_ptr())


@guarded
def _run_norm(name: str, output: Tensor, weight: Tensor) -> None:
    if tapper.is_tapping:
        notes.leave_unchecked("modules other than norms, in compiled code")
        layer = (weight is not None and _norm_with(weight)) or Layer("", name, "norm")
        tapper.tap_module(layer, [], [output], [] if weight is None else [("weight", weight)])
        tapper.last_compiled = layer.parent


_run_collective = guarded(traffic.deliver)


@functools.cache
def define_operators() -> None:
    from torch._higher_order_ops import effects

    for schema, run in {
        "begin(str name, str names, Tensor[] inputs)": _run_begin,
        "end(str name, Tensor[] outputs)": _run_end,
        "norm(str name, Tensor output, Tensor? weight)": _run_norm,
        "collective(str what, str role, int[] ranks, Tensor[] results)": _run_collective,
    }.items():
        name = _library.define(f"{schema} -> ()")
        _library.impl(name, run, "CompositeExplicitAutograd")
        torch.library.register_fake(f"lockstep::{name}", lambda *_: None, lib=_library)
        operator = getattr(torch.ops.lockstep, name).default
        torch.fx.node.has_side_effect(operator)
        effects._register_effectful_op(operator, effects._EffectType.ORDERED)


def leave_our_functions_alone() -> None:
    """The compiler would make one version for each module that calls them, and run out of those."""
    while eager_functions:
        torch._dynamo.eval_frame.skip_code(eager_functions.pop().__code__)


def _is_plain(value: object) -> bool:
    return type(value) is torch.Tensor or type(value) is nn.Parameter


def _first_tensor(result: object) -> list[Tensor]:
    members = (
        result.values()
        if isinstance(result, dict)
        else result
        if isinstance(result, (tuple, list))
        else [result]
    )
    return [member.detach() for member in members if _is_plain(member)][:1]


def tap_collective(what: str, role: str, ranks: Sequence[int], results: Sequence[Tensor]) -> None:
    torch.ops.lockstep.collective(
        what, role, ranks, [one.detach() for one in results if _is_plain(one)]
    )


@eager
def _before_root(module: nn.Module, arguments: Sequence[Any], named: Mapping[str, Any]) -> None:
    if is_traced():
        inputs = {
            name: one.detach()
            for name, one in plain.step_inputs(arguments, named).items()
            if _is_plain(one)
        }
        torch.ops.lockstep.begin(
            type(module).__name__, ",".join(list(inputs.keys())), list(inputs.values())
        )


@eager
def _after_root(module: nn.Module, _arguments: object, result: object) -> None:
    if is_traced():
        torch.ops.lockstep.end(type(module).__name__, _first_tensor(result))


@eager
def _after_norm(module: nn.Module, _arguments: object, result: object) -> None:
    if is_traced():
        weight: Tensor = getattr(module, "weight", None)
        for output in _first_tensor(result):
            torch.ops.lockstep.norm(
                type(module).__name__, output, weight.detach() if _is_plain(weight) else None
            )


_HOOKS = (_before_root, _after_root, _after_norm)


def hook_norms(root: nn.Module) -> None:
    define_operators()
    for module in root.modules():
        layer = layers.known.get(module)
        if layer is None or _after_norm in module._forward_hooks.values():
            continue
        if layer.is_coarse:
            module.register_forward_hook(_after_norm)
        elif layer.has_whole_weights:
            _norms_of_dtensors[module] = layer


def hook_root(root: nn.Module) -> None:
    """For a model that is called from a compiled function."""
    if _after_root not in root._forward_hooks.values():
        root.register_forward_pre_hook(_before_root, with_kwargs=True)
        root.register_forward_hook(_after_root)
    _roots_by_class[type(root).__name__] = layers.known[root]


def _hooks_but_ours(state: Mapping[str, Any]) -> dict[str, Any]:
    """The dictionaries of hooks in a module's state that have some of ours, without those."""
    return {
        name: type(hooks)(item for item in hooks.items() if item[1] not in _HOOKS)
        for name in ("_forward_pre_hooks", "_forward_hooks")
        for hooks in [state.get(name, {})]
        if any(hook in _HOOKS for hook in hooks.values())
    }


def _without_taps(export: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(export)
    def export_without_taps(*arguments: Foreign, **named: Foreign) -> Foreign:
        global _is_exporting
        states = [vars(module) for module in list(layers.known.keys())]
        hooked = [
            (state, {name: state[name] for name in _hooks_but_ours(state)}) for state in states
        ]
        for state in states:
            state.update(_hooks_but_ours(state))
        before = _is_exporting, notes.is_off
        _is_exporting = notes.is_off = True
        try:
            return export(*arguments, **named)
        finally:
            _is_exporting, notes.is_off = before
            for state, hooks in hooked:
                state.update(hooks)

    return export_without_taps


def keep_taps_out_of_files() -> None:
    """A model that is saved, scripted or exported outlives the run, and must load without us."""
    get_state = nn.Module.__getstate__
    nn.Module.__getstate__ = lambda module: (state := get_state(module)) | _hooks_but_ours(state)
    scripting = torch.jit._recursive
    scripting.create_script_module = _without_taps(scripting.create_script_module)
    torch.export.export = _without_taps(torch.export.export)
