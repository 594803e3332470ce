"""The accept step of transformers' assisted generation, behind its own logits warpers.

It takes one request at a time and waits for the device, which no graph and no quiet round may do.
So on a GPU it needs `--mode eager --no-cupti`.

lockstep check --verifier lockstep.adapters.transformers:Assisted
"""

import functools
import inspect
from types import SimpleNamespace
from typing import ClassVar, Literal

import torch
from transformers import GenerationConfig, GenerationMixin
from transformers.generation.utils import _speculative_sampling

from lockstep._native import Error
from lockstep._tensors import Tensor
from lockstep.context import Context
from lockstep.rounds import VerifierRound
from lockstep.verifier import TorchVerifier

# Version 4 asks whether the candidates end the text.
_NOT_DONE = {
    name: False
    for name in inspect.signature(_speculative_sampling).parameters
    if name == "is_done_candidate"
}


@functools.lru_cache(maxsize=1024)
def _warpers(temperature: float, top_k: int, top_p: float, min_p: float) -> Tensor:
    """Those that `generate` builds, in its order."""
    if temperature == 0:  # Its greedy rule is inside its loop, and can't be called.
        temperature, top_k = 1.0, 1
    config = GenerationConfig(
        do_sample=True,
        num_beams=1,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        min_p=min_p or None,
    )
    return GenerationMixin()._get_logits_processor(config, 0, None, None, [])


class Assisted(TorchVerifier):
    """With an assistant model that samples its drafts."""

    backends = ("host", "cuda")
    filters = "top-k,top-p,min-p"
    draft: ClassVar[Literal["sampled", "argmax", "own"]] = "sampled"

    def __init__(self, context: Context) -> None:
        if context.captured:
            raise Error("transformers' accept step waits for the GPU; give --mode eager --no-cupti")
        super().__init__(context)
        torch.manual_seed(0)  # The same on every rank.

    def run(self, round: VerifierRound) -> None:
        settings = (round.temperature, round.top_k, round.top_p, round.min_p)
        for row, setting in enumerate(zip(*(each.tolist() for each in settings), strict=True)):
            drafts, draft_logits = self._candidates(round, row)
            logits = _warpers(*setting)(drafts, round.logits[row].float())
            tokens, _ = _speculative_sampling(
                drafts, draft_logits, round.depth, logits[None], **_NOT_DONE
            )
            round.tokens[row, : tokens.shape[1]] = tokens[0]

    def _candidates(self, round: VerifierRound, row: int) -> tuple[Tensor, Tensor]:
        """The drafts, and the scores that they were drawn from."""
        return round.draft_tokens[row, None], round.draft_probs[row, None].log()


class Gemma4Assisted(Assisted):
    """With a Gemma 4 assistant, whose own candidate generator makes the drafts and their scores."""

    draft = "argmax"

    def _candidates(self, round: VerifierRound, row: int) -> tuple[Tensor, Tensor]:
        from transformers.generation import candidate_generator

        assistant = _Gemma4Assistant(round.draft_logits[row])
        prompt = round.draft_tokens.new_zeros(1, 1)
        generator = candidate_generator.SinglePositionMultiTokenCandidateGenerator(
            assistant_model=assistant,
            target_model_input_embeddings=lambda _: assistant.hidden,
            generation_config=GenerationConfig(do_sample=True, max_length=round.depth + 2),
        )
        target = SimpleNamespace(hidden_states=[assistant.hidden], shared_kv_states={})
        tokens, scores = generator.get_candidates(prompt, {}, target, False, 0)
        return tokens[:, 1:], scores


class _Gemma4Assistant:
    """A model whose logits are given. The generator looks for these words in the class's name."""

    def __init__(self, logits: Tensor) -> None:
        self.device = logits.device
        self.generation_config = SimpleNamespace(num_assistant_tokens=len(logits))
        self.hidden = logits.new_zeros(1, 1, 1)
        self.steps = iter(logits.float())

    def __call__(self, **_: object) -> SimpleNamespace:
        return SimpleNamespace(logits=next(self.steps)[None, None], last_hidden_state=self.hidden)
