"""The tensors of all rounds of one shape. Write into them; they can't be replaced."""

from ctypes import addressof, byref
from typing import ClassVar, Literal

from lockstep import _abi, _tensors
from lockstep._native import Error
from lockstep._tensors import Tensor
from lockstep.context import Context, granted
from lockstep.promise import Promise


class AnyRound:
    _replaceable: ClassVar[tuple[str, ...]] = ()

    def __init__(self, context: Context, batch: int, depth: int) -> None:
        self._context = context
        self._watched: list[Tensor] = []
        self.batch = batch
        self.depth = depth

    def __setattr__(self, name: str, value: object) -> None:
        if getattr(self, name, value) is not value:
            raise Error(f"round.{name} is at a fixed address; write round.{name}[...] = ...")
        super().__setattr__(name, value)

    def watch(
        self,
        name: str,
        tensor: Tensor,
        role: Literal["zero", "match", "advance", "note", "scratch"] = "match",
        *,
        step: int = 0,
        by_row: bool = False,
        rewritten: bool = False,
        digested: bool = False,
    ) -> Tensor:
        """In `prepare`: has the tensor checked after every round, and returns it.

        A drafter's that is named tokens, ids or q takes the place of that attribute.
        """
        native = self._context._native
        memory = _tensors.memory_of(name, tensor, native.device)
        flags = by_row * _abi.BY_ROW + rewritten * _abi.REWRITTEN + digested * _abi.DIGESTED
        request = _tensors.to_c(name, memory, role, flags, step)
        granted(native.watch(addressof(native), byref(request)))
        self._watched.append(tensor)
        if name in self._replaceable:
            super().__setattr__(name, tensor)
        return tensor


class Round(AnyRound):
    """A drafter's. docs/reference/python.md explains the attributes."""

    _replaceable = ("tokens", "ids", "q")

    def __init__(self, context: Context, batch: int, depth: int, promise: Promise) -> None:
        super().__init__(context, batch, depth)
        native, view = context._native, context._view
        logits = view(native.logits, "bfloat16", (batch, depth, native.stride))
        self.logits: Tensor = logits[..., : native.width]
        self.live_rows: Tensor = view(native.live_rows, "int32", ())
        self.temperature: Tensor = view(native.temperature, "float32", (batch,))
        self.keys: Tensor = view(native.keys, "int64", (batch, 3))
        self.anchor: Tensor = view(native.anchor, "int32", (batch,))
        self.draws: Tensor = view(native.draws, "float32", (batch, depth))
        if promise.level != "agree":
            self.tokens: Tensor = view(native.tokens, "int32", (batch, depth))
        if promise.level != "agree" and promise.support != "all":
            self.ids: Tensor = view(native.ids, "int32", (batch, depth, promise.support))
            self.q: Tensor = view(native.q, "float32", (batch, depth, promise.support))


class VerifierRound(AnyRound):
    """An accept step's. docs/reference/contract.md explains the attributes."""

    def __init__(self, context: Context, batch: int, depth: int, sharded: bool) -> None:
        super().__init__(context, batch, depth)
        given, view = context._native.accept.contents, context._view
        dtype = _abi.name_of(_abi.DTYPES, given.dtype)
        width = context.width if sharded else context.vocab_size
        drafted = (batch, depth, context.vocab_size)
        self.logits: Tensor = view(given.logits, dtype, (batch, depth + 1, width))
        self.draft_logits: Tensor = view(given.draft_logits, dtype, drafted)
        self.draft_probs: Tensor = view(given.draft_probs, "float32", drafted)
        self.draft_tokens: Tensor = view(given.draft_tokens, "int64", (batch, depth))
        self.temperature: Tensor = view(given.temperature, "float32", (batch,))
        self.top_k: Tensor = view(given.top_k, "int64", (batch,))
        self.top_p: Tensor = view(given.top_p, "float32", (batch,))
        self.min_p: Tensor = view(given.min_p, "float32", (batch,))
        self.seeds: Tensor = view(given.seeds, "int64", (batch,))
        self.positions: Tensor = view(given.positions, "int64", (batch,))
        self.tokens: Tensor = view(given.tokens, "int64", (batch, depth + 1))
