"""FlashInfer's `chain_speculative_sampling`, behind its own softmax and filters.

It needs a GPU.

lockstep check --verifier lockstep.adapters.flashinfer:Chain
"""

import torch

from lockstep.context import Context
from lockstep.rounds import VerifierRound
from lockstep.verifier import TorchVerifier

# Of Philox's numbers. A row takes at most one for each of 16 drafts, and two more.
OFFSET_STEP = 32


class Chain(TorchVerifier):
    """The kernel takes probabilities, so the order is the caller's: here FlashInfer's default."""

    backends = ("cuda",)
    filters = "top-k,top-p"  # It has no kernel that renormalises for min-p.

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # Tensors, so that each replay of a graph draws new numbers.
        self.seed = torch.zeros(1, dtype=torch.int64, device=context.device)
        self.offset = torch.zeros_like(self.seed)

    def run(self, round: VerifierRound) -> None:
        from flashinfer import sampling

        vocab_size, is_greedy = self.context.vocab_size, round.temperature == 0
        top_k = round.top_k.where(round.top_k > 0, vocab_size).clamp(max=vocab_size)
        temperature, top_k, top_p = (
            setting.repeat_interleave(round.depth + 1)
            for setting in (
                round.temperature.masked_fill(is_greedy, 1),
                top_k.masked_fill(is_greedy, 1).int(),
                round.top_p,
            )
        )
        # The faster variants sum with atomics, so ranks could differ in the last bits.
        is_shared = self.context.ranks > 1
        probs = sampling.softmax(round.logits.flatten(0, 1).float(), temperature)
        probs = sampling.top_k_renorm_probs(probs, top_k, is_deterministic=is_shared)
        probs = sampling.top_p_renorm_probs(probs, top_p, is_deterministic=is_shared)
        tokens, _, _ = sampling.chain_speculative_sampling(
            round.draft_probs,
            round.draft_tokens.int(),
            probs.view_as(round.logits),
            seed=self.seed,
            offset=self.offset,
        )
        self.offset += OFFSET_STEP
        round.tokens.copy_(tokens)
