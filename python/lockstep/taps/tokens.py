"""Sends some of an engine's tokens to `exec`, with the logits that they were drawn from.

Each step's are a file as `lockstep lossless` reads it, which stays in memory until `exec` has
judged it. The engine never waits for that: what does not fit is left out, and counted. That choice
is made before the draw, so it biases nothing.
"""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from lockstep._tensors import Tensor
from lockstep.taps import notes
from lockstep.taps.tapper import guarded

_MOST_LOGITS_IN_A_STEP = 1 << 21
_MOST_UNREAD_STEPS = 4


class Request(NamedTuple):
    """What its user asked for."""

    number: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float


class Rows(NamedTuple):
    """Where a request is in a step."""

    request: Request
    in_batch: int
    logits: slice
    """A row for each draft, and one more."""
    drafts: slice
    """Of what `add_drafts` is given."""


@dataclass
class _Step:
    number: int
    chosen: list[Rows]
    logits: Tensor
    drafts: Tensor = None
    draft_heat: float | None = None
    tokens: Tensor = None


def first_of_rows(tokens: Tensor, counts: Tensor) -> Tensor:
    """So many of each row, padded with -1. An engine may leave the rest unwritten."""
    return tokens.where(torch.arange(tokens.shape[1], device=tokens.device) < counts[:, None], -1)


def _to_host(tensor: Tensor, parts: Sequence[slice]) -> Tensor:
    """A copy, in the stream's order."""
    return torch.cat([tensor[part] for part in parts]).to("cpu", non_blocking=True)


class TokenSender:
    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._step: _Step | None = None
        self._unread: deque[tuple[Future[None], Path]] = deque()
        self._left_out = 0
        self._writer = ThreadPoolExecutor(1, "lockstep-tokens")

    def begin(self, step: int, batch: Sequence[Rows], logits: Tensor) -> None:
        """Before the sampler, which may change the logits."""
        if logits.shape[-1] == 0:
            notes.leave_unchecked("the tokens of a model whose head samples without logits")
            return
        chosen = self._choose(step, batch, _MOST_LOGITS_IN_A_STEP // logits.shape[-1])
        self._left_out += len(batch) - len(chosen)
        self._step = None
        if chosen:
            self._step = _Step(step, chosen, _to_host(logits, [one.logits for one in chosen]))

    def add_drafts(self, drafts: Tensor, heat: float | None = None) -> None:
        """Their q; or their tokens, if they are verified as certain. With `heat` they are logits,
        whose softmax at so many times the request's temperature is q."""
        if self._step is not None:
            self._step.draft_heat = heat
            self._step.drafts = _to_host(drafts, [one.drafts for one in self._step.chosen])

    def end(self, tokens: Tensor) -> None:
        """Each request's emitted tokens, padded with -1."""
        step, self._step = self._step, None
        if step is None:
            return
        step.tokens = _to_host(
            tokens, [slice(one.in_batch, one.in_batch + 1) for one in step.chosen]
        )
        copied = torch.cuda.current_stream(tokens.device).record_event() if tokens.is_cuda else None
        file = notes.FOLDER / f"tokens-{self._rank}-{step.number}.npz"
        left_out, self._left_out = self._left_out, 0

        def write() -> None:
            if copied is not None:
                copied.synchronize()
            if arrays := _arrays_of(step):
                np.savez(file, **arrays)
                notes.write(
                    "tokens", file=file.name, rank=self._rank, step=step.number, left_out=left_out
                )

        self._unread.append((self._writer.submit(guarded(write)), file))

    def _choose(self, step: int, batch: Sequence[Rows], room: int) -> list[Rows]:
        while self._unread and self._unread[0][0].done() and not self._unread[0][1].exists():
            self._unread.popleft()
        if len(self._unread) >= _MOST_UNREAD_STEPS:
            return []
        chosen: list[Rows] = []
        # Sampled requests come first, and all take turns.
        for one in sorted(
            batch, key=lambda one: (one.request.temperature == 0, hash((step, one.in_batch)))
        ):
            if room > 0 or not chosen:
                chosen.append(one)
            room -= one.logits.stop - one.logits.start
        return sorted(chosen, key=lambda one: one.in_batch)


def _arrays_of(step: _Step) -> dict[str, Tensor]:
    """The rows of the tokens that were emitted. Empty if there is none."""
    rows, tokens, requests, draft_rows = [], [], [], []
    first_row = first_draft = 0
    for one, emitted in zip(step.chosen, step.tokens.tolist(), strict=True):
        depth = one.logits.stop - one.logits.start - 1
        for position, token in enumerate(emitted[: depth + 1]):
            if token < 0:
                break
            rows.append(first_row + position)
            tokens.append(token)
            requests.append((*one.request, 0 < position == depth))
            draft_rows.append(first_draft + position if position < depth else None)
        first_row += depth + 1
        first_draft += depth
    if not rows:
        return {}
    names = ("requests", *Request._fields[1:], "bonus")
    arrays = {
        name: np.array(values)
        for name, values in zip(names, zip(*requests, strict=True), strict=True)
    }
    arrays.update(logits=step.logits[rows].float().numpy(), tokens=np.array(tokens))
    if step.drafts is not None:
        arrays["draft_probs"] = q = np.zeros_like(arrays["logits"])
        for row, drafted in enumerate(draft_rows):
            if drafted is None:
                continue
            draft = step.drafts[drafted]
            if step.draft_heat is not None:  # A greedy row, or one that is unwritten, gets no q.
                temperature = step.draft_heat * arrays["temperature"][row]
                draft = (draft.float() / temperature).softmax(-1).nan_to_num(0)
            if draft.ndim == 1:
                q[row, : len(draft)] = draft[: q.shape[1]].float().numpy()
            elif 0 <= int(draft) < q.shape[1]:
                q[row, int(draft)] = 1
    return arrays
