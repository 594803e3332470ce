"""A program that is no known engine: steps are outermost calls, and DTensors show its shards."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from lockstep._tensors import Tensor
from lockstep.taps import layers, notes
from lockstep.taps.layers import Layer
from lockstep.taps.tapper import tapper, tensors_in

_declared_group: list[int] = []


def _tensor_parallel_axis(weight: Tensor, has_fsdp: bool) -> int | None:
    """Of a DTensor's mesh. FSDP makes DTensors too, and joins their parts for each call."""
    if not hasattr(weight, "placements"):
        return None
    names = list(weight.device_mesh.mesh_dim_names or ())
    if "tp" in names:
        return names.index("tp")
    return 0 if weight.device_mesh.ndim == 1 and not has_fsdp else None


def _group_of(weight: Tensor, has_fsdp: bool) -> list[int]:
    """The ranks among which a DTensor is cut for tensor parallelism."""
    axis = _tensor_parallel_axis(weight, has_fsdp)
    if axis is None or weight.placements[axis].is_replicate():
        return []
    return list(dist.get_process_group_ranks(weight.device_mesh.get_group(axis)))


def adopt_model_of(module: nn.Module) -> Layer:
    root = layers.root_of(module)
    has_fsdp = any(type(part).__name__.startswith("FSDP") for part in root.modules())
    group = next(filter(None, (_group_of(weight, has_fsdp) for weight in root.parameters())), [])
    heads = list(root.children())

    def declare(part: nn.Module) -> str | None:
        tensors = list(layers.own_tensors(part))
        # Under sequence parallelism a norm is on that mesh too.
        if any(_tensor_parallel_axis(tensor, has_fsdp) is not None for tensor in tensors):
            return "sharded"
        # A plan may change only a module's output, and heads are often cut by hand.
        is_changed = "forward" in vars(part) or hasattr(part, "_hf_tp_plan")
        is_plain = not (is_changed or list(part.children()) or any(part is head for head in heads))
        return "whole" if tensors and is_plain else None

    layers.adopt(root, declare if group else None)
    if module not in layers.known:
        layers.adopt(module, None)
    _declared_group[:] = _declared_group or group
    layer: Layer = layers.known[module]
    return layer


def step_inputs(arguments: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """The first tensor, and those of integers. Others may be caches or shards."""
    # The compiler follows this too, and its oldest version knows little more than loops.
    inputs: dict[str, Tensor] = {}
    for name, value in [
        *[(f"argument {at}", one) for at, one in enumerate(arguments)],
        *named.items(),
    ]:
        if isinstance(value, torch.Tensor) and (len(inputs) == 0 or not value.is_floating_point()):
            inputs[name] = value
    return inputs


def begin_step(
    module: nn.Module | None, layer: Layer, arguments: Sequence[Any], named: Mapping[str, Any]
) -> bool:
    tensors = [*tensors_in(arguments), *tensors_in(named)]
    if module is not None and (weight := next(module.parameters(), None)) is not None:
        tensors.append(weight)
    device = next((one.device for one in tensors if not one.is_cpu), torch.device("cpu"))
    if device.type not in ("cpu", "cuda"):
        if device.type != "meta":
            notes.leave_unchecked(f"steps on {device.type} devices")
        return False
    if torch.utils.data.get_worker_info() is not None:
        return False
    if layer.parent is not None:
        notes.leave_unchecked(
            "what lies between parts of a model that are called as steps of their own"
        )
    if not tapper.begin_step(layer.name, "begin-joint" if layer.is_joint else "begin", device):
        return False
    if _declared_group and tapper.recorder is not None and tapper.recorder.group is None:
        tapper.recorder.join(_declared_group)
    entrance = Layer(
        "", layer.name, layer.kind if layer.is_leaf and layer.parent and layer.kind else "block"
    )
    tapper.tap_step_inputs(entrance, step_inputs(arguments, named))
    return True
