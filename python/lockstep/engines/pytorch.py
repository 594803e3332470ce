"""Any PyTorch program: its modules, torch.distributed, and torch.compile."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from lockstep.taps import Foreign, compiled, layers, modules, notes, plain
from lockstep.taps.collectives import Call, Describe, with_taps
from lockstep.taps.tapper import eager, guarded, tapper

# Each fills its first argument, and sends that or else its second. A version has only some of them.
_COLLECTIVES = {
    "all_reduce": ("all-reduce", "summed", 0),
    "all_gather": ("all-gather", "shared", 1),
    "all_gather_into_tensor": ("all-gather", "shared", 1),
    "all_gather_single": ("all-gather", "shared", 1),
    "broadcast": ("broadcast", "", 0),
    "reduce_scatter": ("reduce-scatter", "scattered", 1),
    "reduce_scatter_tensor": ("reduce-scatter", "scattered", 1),
    "reduce_scatter_single": ("reduce-scatter", "scattered", 1),
    "all_to_all": ("all-to-all", "scattered", 1),
    "all_to_all_single": ("all-to-all", "scattered", 1),
}
# DTensor and compiled code use these.
_FUNCTIONAL_COLLECTIVES = {
    "all_reduce": ("all-reduce", "summed"),
    "all_gather_tensor": ("all-gather", "shared"),
    "all_gather_single": ("all-gather", "shared"),
    "reduce_scatter_tensor": ("reduce-scatter", "scattered"),
    "reduce_scatter_single": ("reduce-scatter", "scattered"),
}
_is_left_to_engine = False


def attach() -> None:
    notes.write("pytorch")
    modules.install()
    modules.tap_compiled_forwards()
    compiled.keep_taps_out_of_files()
    nn.modules.module.register_module_module_registration_hook(_on_new_child)
    for name, description in _COLLECTIVES.items():
        if dist.is_available() and hasattr(dist, name):
            function = getattr(dist, name)
            tapped = with_taps(function, _describer(function, *description), in_traces=False)
            # The compiler knows these by their identity in both places, and puts functional
            # collectives in their stead.
            setattr(dist, name, tapped)
            setattr(dist.distributed_c10d, name, tapped)


def leave_collectives_to_engine() -> None:
    global _is_left_to_engine
    _is_left_to_engine = True


@eager
def _on_new_child(parent: nn.Module, _name: str, child: nn.Module | None) -> None:
    if not torch.compiler.is_compiling() and child is not None:
        _note_child(parent, child)


_note_child = guarded(layers.note_child)


def _describer(function: Callable[..., Any], what: str, role: str, sent: int) -> Describe:
    names = tuple(inspect.signature(function).parameters)

    def describe(arguments: Sequence[Any], named: Mapping[str, Any]) -> Call | None:
        if _is_left_to_engine:
            return None
        given = {**dict(zip(names, arguments, strict=False)), **named}
        group = given.get("group") or dist.group.WORLD
        is_async = given.get("async_op") or group in dist.distributed_c10d._world.pg_coalesce_state
        own_what, own_role = what, role
        if role == "summed" and given.get("op", dist.ReduceOp.SUM) != dist.ReduceOp.SUM:
            own_what, own_role = "all-reduce that is no sum", "shared"
        ranks = dist.get_process_group_ranks(group)
        return Call(own_what, own_role, ranks, given[names[sent]], given[names[0]], is_async)

    return describe


def _ranks_of(group: Foreign) -> list[int]:
    """Functional collectives take a group in four more forms."""
    if isinstance(group, list):
        return (
            group
            if isinstance(group[0], int)
            else next(one for one in group if dist.get_rank() in one)
        )
    if isinstance(group, str):
        group = dist.distributed_c10d._resolve_process_group(group)
    elif isinstance(group, tuple):
        group = group[0].get_group(group[1])
    elif hasattr(group, "get_group"):
        group = group.get_group()
    return list(dist.get_process_group_ranks(group))


def attach_to_functional_collectives() -> None:
    from torch.distributed import _functional_collectives as functional

    def describer(function: Callable[..., Any], what: str, role: str) -> Describe:
        at = list(inspect.signature(function).parameters).index("group")

        def describe(arguments: Sequence[Any], named: Mapping[str, Any]) -> Call | None:
            if _is_left_to_engine or len(arguments) == 0:
                return None
            group = arguments[at] if at < len(arguments) else named["group"]
            if isinstance(group, dist.ProcessGroup):
                return Call(what, role, dist.get_process_group_ranks(group), arguments[0])
            # The compiler can't follow the other forms.
            return (
                None
                if torch.compiler.is_compiling()
                else Call(what, role, _ranks_of(group), arguments[0])
            )

        return describe

    for name, description in _FUNCTIONAL_COLLECTIVES.items():
        if function := getattr(functional, name, None):
            setattr(
                functional,
                name,
                with_taps(function, describer(function, *description)),
            )


def attach_to_compiler() -> None:
    """Its own list of callbacks would not outlast `torch.compiler.reset()`."""
    compiled.leave_our_functions_alone()
    handler = torch._dynamo.callback_handler
    start, end = handler.run_start_callbacks, handler.run_end_callbacks

    def on_start(*arguments: object) -> None:
        _prepare_compiling()
        start(*arguments)

    def on_end(*arguments: object) -> None:
        end(*arguments)
        guarded(notes.write)("compiled", pid=os.getpid())

    handler.run_start_callbacks, handler.run_end_callbacks = on_start, on_end


def _prepare_compiling() -> None:
    compiled.define_operators()  # Even after a fault of ours, since the hooks still call them.
    compiled.leave_our_functions_alone()
    _hook_all_models()


@guarded
def _hook_all_models() -> None:
    notes.write("compiling", pid=os.getpid())
    for root in [] if tapper.is_served else layers.all_roots():
        plain.adopt_model_of(root)
        # A hook anywhere in it would turn its fused path off.
        if not any(isinstance(part, nn.TransformerEncoderLayer) for part in root.modules()):
            compiled.hook_norms(root)
            compiled.hook_root(root)
