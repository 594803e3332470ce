"""The names of a model's modules, and what its structure says of each."""

import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from lockstep._tensors import Tensor
from lockstep.taps import notes

Declaration = Callable[[nn.Module], str | None]
"""Says "sharded" or "whole" of a module whose class or weights tell."""

# A rank runs only its own experts, and an engine may deal a request's images out among its ranks.
_EXPERTS = re.compile(r"(^|\.)\w*experts$")
_ROUTER = re.compile(r"\w*(gate|gating|router)(_network|_layer)?")
_ENCODER = re.compile(r"(^|\.)\w*(vision|visual|audio|multi_modal|mm_projector)\w*(\.|$)")
_NORM_OF_HEADS = re.compile(r"(^|\.)(q|k|v|kv|query|key)(_[a-z_]*)?norm(\.|$)")


@dataclass(eq=False)
class Layer:
    model: str
    name: str
    kind: str
    """A Layer of checks/taps/place.hpp, or empty for a module that is not tapped."""
    is_leaf: bool = True
    is_coarse: bool = False
    """It is tapped in a graph and in compiled code too."""
    is_joint: bool = False
    """No rank can call it without the others."""
    has_whole_weights: bool = False
    """It is a norm that every rank has alike, even where they give it different rows."""
    parent: "Layer | None" = None
    vector_sizes: frozenset[int] = frozenset()
    """Of a plain module's own tensors, until its first call."""

    def settle_kind(self, inputs: Sequence[Tensor]) -> None:
        """A vector that is not as wide as the input may be a shard, with a value for each head."""
        if self.vector_sizes and not any(
            one.dim() > 0 and one.shape[-1] in self.vector_sizes for one in inputs
        ):
            self.kind = "weighted"
        self.vector_sizes = frozenset()


known: "WeakIdKeyDictionary" = WeakIdKeyDictionary()
"""The Layer of each module that has been adopted."""
_parents = WeakIdKeyDictionary()
_containers = WeakIdKeyDictionary()


def is_wrapper(module: nn.Module) -> bool:
    """Whether the compiler has made it. Those differ between ranks that load and that compile."""
    return isinstance(module, torch.fx.GraphModule) or type(module).__name__ == "OptimizedModule"


def note_child(parent: nn.Module, child: nn.Module) -> None:
    if is_wrapper(parent):
        return
    _containers[parent] = True
    if _parent_of(child) is None:  # A slice of a ModuleList is a second parent.
        _parents[child] = weakref.ref(parent)


def _parent_of(module: nn.Module) -> nn.Module | None:
    reference = _parents.get(module)
    return None if reference is None else reference()


def root_of(module: nn.Module) -> nn.Module:
    """The model that it is part of, which gives it its name."""
    seen = {id(module)}
    while (parent := _parent_of(module)) is not None and id(parent) not in seen:
        if not any(child is module for child in parent.children()):
            break
        module = parent
        seen.add(id(module))
    return module


def all_roots() -> list[nn.Module]:
    return [module for module in list(_containers.keys()) if root_of(module) is module]


def own_tensors(module: nn.Module) -> Iterator[Tensor]:
    yield from module.parameters(recurse=False)
    yield from module.buffers(recurse=False)
    yield from (value for value in vars(module).values() if isinstance(value, torch.Tensor))


def _has_matrix(module: nn.Module) -> bool:
    return any(
        not nn.parameter.is_lazy(tensor) and tensor.dim() > 1 for tensor in own_tensors(module)
    )


def _is_norm(module: nn.Module) -> bool:
    is_named_so = re.search(r"Norm|RMS", type(module).__name__) is not None
    return is_named_so and not any(map(_has_matrix, module.modules()))


def _holds_experts(module: nn.Module, name: str, siblings: Iterable[str]) -> bool:
    """Whatever its name, a list does if it has a router or gaps, unless it is of whole layers."""
    if _EXPERTS.search(name):
        return True
    if not isinstance(module, nn.ModuleList | nn.ModuleDict):
        return False
    norms = max((sum(map(_is_norm, one.modules())) for one in module.children()), default=0)
    if any(map(_ROUTER.fullmatch, siblings)):
        return norms < 2
    return norms == 0 and None in module._modules.values()


def _has_whole_weights(norm: nn.Module, kind: str, is_beside_matrix: bool) -> bool:
    if kind == "sharded":  # The placements of its DTensors tell.
        return any(hasattr(tensor, "placements") for tensor in own_tensors(norm))
    return kind == "stream" or (kind == "norm" and not is_beside_matrix)


def _is_ignored(name: str) -> bool:
    patterns = notes.settings()["ignore"]
    matches = [one for one in patterns if fnmatchcase(name, one) or fnmatchcase(name, f"{one}.*")]
    for pattern in matches:
        notes.write("ignored", text=pattern)
    return bool(matches)


def adopt(
    root: nn.Module, declare: Declaration | None, model: str = "", is_served: bool = False
) -> None:
    """Gives a Layer to each of the model's modules that has none."""
    in_experts: set[nn.Module] = set()

    def visit(module: nn.Module, name: str, parent: Layer | None, is_among_shards: bool) -> bool:
        """Whether the module has a shard, at any depth."""
        if module in known:  # A drafter may share it with its target.
            return bool(known[module].is_joint or known[module].kind == "sharded")
        children = dict(module.named_children())
        if is_wrapper(module):
            known[module] = Layer(model, name, "")
            return any([visit(child, name, parent, is_among_shards) for child in children.values()])
        layer = known[module] = Layer(
            model, name or type(module).__name__, "", not children, parent=parent
        )
        layer.kind = kind_of(module, name, is_among_shards)
        if layer.kind == "plain":
            layer.vector_sizes = frozenset(
                one.numel() for one in own_tensors(module) if not nn.parameter.is_lazy(one)
            )
        layer.is_coarse = layer.kind in ("norm", "stream") and not _NORM_OF_HEADS.search(name)

        if not isinstance(module, nn.ModuleList | nn.ModuleDict):
            is_among_shards = declare is not None and "sharded" in map(
                declare, [module, *children.values()]
            )
        prefix = f"{name}." if name else ""
        for key, child in children.items():
            if _holds_experts(child, prefix + key, children):
                in_experts.update(part for part in child.modules() if part is not child)
        new_norms = [
            child
            for key, child in children.items()
            if child not in known and _is_norm(child) and not _NORM_OF_HEADS.search(key)
        ]
        layer.is_joint = any(
            [visit(child, prefix + key, layer, is_among_shards) for key, child in children.items()]
        )
        beside = [module, *children.values()] if new_norms and module is not root else []
        has_matrices = any(map(_has_matrix, beside))
        for norm in new_norms:
            known[norm].has_whole_weights = _has_whole_weights(norm, known[norm].kind, has_matrices)
        return layer.is_joint or layer.kind == "sharded"

    def kind_of(module: nn.Module, name: str, is_among_shards: bool) -> str:
        if _is_ignored(name):
            return ""
        if module in in_experts:
            notes.leave_unchecked("the insides of experts (ranks may have different ones)")
            return ""
        if is_served and _ENCODER.search(name):
            notes.leave_unchecked("the encoders of images and sound")
            return ""
        declared = declare(module) if declare else None
        if declared != "sharded" and _is_norm(module):
            return (
                "stream"
                if declare and not is_among_shards and not _NORM_OF_HEADS.search(name)
                else "norm"
            )
        if declared or _has_matrix(module):
            return declared or "weighted"
        return "block" if list(module.children()) else "plain"

    visit(root, "", None, False)


def declared_by_classes(module: nn.Module) -> str | None:
    """vLLM's and SGLang's parallel layers have the same names."""
    names = {cls.__name__ for cls in type(module).__mro__}
    if names & {"ColumnParallelLinear", "RowParallelLinear", "VocabParallelEmbedding", "FusedMoE"}:
        return "sharded"
    return "whole" if "ReplicatedLinear" in names or type(module) is nn.Embedding else None
