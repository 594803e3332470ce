"""The tokens of a vLLM worker that speculates, for the checks `support` and `lossless`."""

import functools
import itertools
from collections.abc import Collection, Sequence

import torch
from vllm.distributed import parallel_state

from lockstep._tensors import Tensor
from lockstep.engines import hooks
from lockstep.engines.hooks import around
from lockstep.taps import Foreign, notes
from lockstep.taps.tokens import Request, Rows, TokenSender, first_of_rows

_wrap = functools.partial(hooks.wrap, "vLLM")

# Each changes the logits in a way of its own, unless it has its usual value.
_OTHER_SETTINGS: dict[str, dict[str, object]] = {
    "penalties": {"presence_penalty": 0, "frequency_penalty": 0, "repetition_penalty": 1},
    "a grammar": {"structured_outputs": None},
    "a bias, a ban or a minimum of tokens": {
        "logit_bias": None,
        "allowed_token_ids": None,
        "bad_words": None,
        "min_tokens": 0,
        "thinking_token_budget": None,
        "trace_decode_token_ids": None,
    },
}
_UNSET: tuple[object, ...] = (None, [], {})
_MOST_SEEDS = 1 << 20


def emitted_tokens(output: Foreign) -> Tensor:
    """Of a sampler's output, padded with -1. The V2 runner leaves the rest of a row unwritten."""
    tokens = output.sampled_token_ids
    if (counts := getattr(output, "num_sampled", None)) is None:
        return tokens
    return first_of_rows(tokens, counts)


def _why_not_judged(config: Foreign, runner: Foreign) -> str | None:
    speculation = config.speculative_config
    if getattr(speculation, "rejection_sample_method", None) in ("synthetic", "fly"):
        return f"the {speculation.rejection_sample_method} rule is not meant to be lossless"
    if getattr(speculation, "enable_adaptive_verification", False):
        return "adaptive verification hides where a request's rows are"
    if config.model_config.logits_processors or getattr(config, "watermark_config", None):
        return "a logits processor or a watermark changes them"
    if getattr(runner, "batch_sharder", None) is not None:
        return "each rank samples its own part of the batch"
    return None


class TokenWatch:
    """The settings are the requests' own, so it does not trust what the samplers are handed."""

    def __init__(self, runner: Foreign, is_v2: bool) -> None:
        self._runner = runner
        self._sender = TokenSender(parallel_state.get_tp_group().rank)
        self._requests: dict[str, Request | None] = {}
        self._numbers = itertools.count()
        self._seeds: set[int] = set()
        self._step = 0
        scale = getattr(runner.vllm_config.speculative_config, "draft_temperature_scale", None)
        self._draft_heat = 1.0 if scale is None else scale
        if is_v2:
            _wrap(type(runner.sampler), "__call__", around(self._begin_v2, self._end))
            _wrap(type(runner.rejection_sampler), "__call__", around(self._verify_v2, self._end))
        else:
            _wrap(runner, "_sample", around(self._begin_v1, self._end))
            _wrap(runner.rejection_sampler, "forward", around(self._add_drafts_v1))

    @classmethod
    def start(cls, config: Foreign, runner: Foreign, is_v2: bool) -> "TokenWatch | None":
        """Only one rank of one replica is heard, since the others may have the same noise."""
        if config.speculative_config is None or parallel_state.get_tp_group().rank_in_group != 0:
            return None
        if getattr(config.parallel_config, "data_parallel_index", 0):
            notes.leave_unchecked("the tokens of any replica but the first")
            return None
        if reason := _why_not_judged(config, runner):
            notes.leave_unchecked(f"the tokens against their logits ({reason})")
            return None
        return cls(runner, is_v2)

    def follow(self, scheduler_output: Foreign, step: int) -> None:
        self._step = step
        for name in scheduler_output.finished_req_ids:
            self._requests.pop(name, None)
        for new in scheduler_output.scheduled_new_reqs:
            # One that was put aside comes again, and one that streams its input may change.
            if new.sampling_params is not None and self._requests.get(new.req_id, True):
                is_known = new.req_id in self._requests
                self._requests[new.req_id] = self._admit(new.sampling_params, is_known)

    def _admit(self, asked: Foreign, is_known: bool) -> Request | None:
        if reason := self._why_left_out(asked, is_known):
            notes.write("request_left_out", text=reason)
            return None
        top_k = max(asked.top_k, 0)
        return Request(next(self._numbers), asked.temperature, top_k, asked.top_p, asked.min_p)

    def _why_left_out(self, asked: Foreign, is_known: bool) -> str | None:
        for reason, usual in _OTHER_SETTINGS.items():
            if any(
                getattr(asked, name, None) not in (value, *_UNSET) for name, value in usual.items()
            ):
                return reason
        if asked.seed is not None and asked.temperature > 0 and not is_known:
            if asked.seed in self._seeds or len(self._seeds) == _MOST_SEEDS:
                return "the seed of an earlier one"  # And so its noise.
            self._seeds.add(asked.seed)
        return None

    def _begin(
        self,
        logits: Tensor,
        names: Sequence[str],
        starts: Sequence[int],
        draft_starts: Sequence[int],
        unsampled: Collection[int] = (),
    ) -> None:
        """`starts` has where each request's logits begin, and where the last one's end."""
        batch = []
        for index, name in enumerate(names):
            if (request := self._requests.get(name)) is not None and index not in unsampled:
                first, end, draft = starts[index], starts[index + 1], draft_starts[index]
                drafts = slice(draft, draft + end - first - 1)
                batch.append(Rows(request, index, slice(first, end), drafts))
        self._sender.begin(self._step, batch, logits)

    def _begin_v1(self, logits: Tensor, spec_decode_metadata: Foreign) -> None:
        names = self._runner.input_batch.req_ids
        depths = getattr(spec_decode_metadata, "num_draft_tokens", [0] * len(names))
        draft_starts = [0, *itertools.accumulate(depths)]
        starts = [draft + index for index, draft in enumerate(draft_starts)]
        in_prefill = self._runner.discard_request_mask.np[: len(names)].nonzero()[0].tolist()
        self._begin(logits, names, starts, draft_starts, in_prefill)

    def _add_drafts_v1(
        self, metadata: Foreign, draft_probs: Tensor, *_: object, **__: object
    ) -> None:
        self._sender.add_drafts(metadata.draft_token_ids if draft_probs is None else draft_probs)

    def _begin_v2(
        self, _: object, logits: Tensor, input_batch: Foreign, *__: object, **___: object
    ) -> None:
        starts = input_batch.cu_num_logits_np.tolist()
        self._begin(logits, input_batch.req_ids, starts, starts)

    def _verify_v2(
        self,
        _: object,
        logits: Tensor,
        input_batch: Foreign,
        draft_logits: Foreign = None,
        *__: object,
        **___: object,
    ) -> None:
        starts = input_batch.cu_num_logits_np.tolist()
        if draft_logits is None:  # A draft is the input of the row after the one that verifies it.
            drafts, draft_starts = input_batch.input_ids[input_batch.logits_indices][1:], starts
        else:  # A request has its own slot there for as long as it runs.
            slots = draft_logits if isinstance(draft_logits, torch.Tensor) else draft_logits.values
            drafts = slots.flatten(0, 1)
            draft_starts = (input_batch.idx_mapping_np * slots.shape[1]).tolist()
        self._begin(logits, input_batch.req_ids, starts, draft_starts)
        self._sender.add_drafts(drafts, None if draft_logits is None else self._draft_heat)

    def _end(self, output: Foreign, *_: object, **__: object) -> None:
        self._sender.end(emitted_tokens(output))
