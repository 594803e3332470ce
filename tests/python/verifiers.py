"""Accept steps on the host, each for one part of the interface or one fault."""

import time
from types import SimpleNamespace

import numpy as np
from blind_spots import Altered
from numpy_verifier import Standard, target_probs

import lockstep


class Buggy(Standard):
    """The option `bug` names the method that runs a round."""

    def run(self, round):
        getattr(self, self.context.option("bug"))(round)

    def right(self, round, **inputs):
        super().run(Altered(round, **inputs))

    def a_little_cold(self, round):
        self.right(round, temperature=round.temperature * np.float32(0.9))

    def lenient(self, round):
        self.right(round, draft_probs=round.draft_probs * np.float32(0.8))

    def settings_of_row_zero(self, round):
        self.right(round, top_p=np.full_like(round.top_p, round.top_p[0]))

    def logits_of_position_zero(self, round):
        round.logits[:, 1:] = round.logits[:, :1]
        self.right(round)

    def top_k_up_to_32(self, round):
        self.right(round, top_k=np.minimum(round.top_k, 32))

    def top_k_up_to_4096(self, round):
        self.right(round, top_k=np.minimum(round.top_k, 4096))

    def lenient_in_wide_rows(self, round):
        is_wide = round.logits.shape[-1] > 65536
        self.right(round, draft_probs=round.draft_probs * np.float32(0.3 if is_wide else 1))

    def no_last_column(self, round):
        if round.logits.shape[-1] % 1024 == 1:
            round.logits[..., -1] = -np.inf
        self.right(round)

    def same_noise_every_round(self, round):
        self.random = np.random.default_rng(0)
        self.right(round)

    def one_uniform_for_all_rows(self, round):
        own = np.random.default_rng(round.seeds + round.positions)
        self.random = SimpleNamespace(
            random=lambda shape: own.random(shape[1]), standard_exponential=own.standard_exponential
        )
        self.right(round)

    def one_residual_noise_for_all_rows(self, round):
        own = np.random.default_rng(round.seeds + round.positions)
        self.random = SimpleNamespace(
            random=own.random, standard_exponential=lambda shape: own.standard_exponential(shape[1])
        )
        self.right(round)

    def noise_of_the_position_alone(self, round):
        rows = [np.random.default_rng(position) for position in round.positions]
        self.random = SimpleNamespace(
            random=lambda shape: [row.random(shape[1]) for row in rows],
            standard_exponential=lambda shape: [row.standard_exponential(shape[1]) for row in rows],
        )
        self.right(round)

    def own_noise_on_each_rank(self, round):
        self.random = np.random.default_rng([self.context.rank, *round.positions])
        self.right(round)

    def writes_nothing(self, round):
        pass

    def raises(self, round):
        self.right(round)
        if round.positions.sum() % 5 == 0:
            raise ValueError("out of cheese")

    def hangs(self, round):
        time.sleep(1000)


class LazyDrafts(Standard):
    """It is lossless, but does not draw the drafts that it would not reach."""

    draft = "own"

    def run(self, round):
        noise = self.random.standard_exponential(round.draft_probs.shape)
        round.draft_tokens[...] = (round.draft_probs / noise).argmax(-1)
        super().run(round)
        round.draft_tokens[round.tokens[:, :-1] < 0] = -1


class OtherOrder(Standard):
    filters = "top-p,top-k,min-p"


class Sharded(Standard):
    sharded = True
    links = ("mpi",)

    def run(self, round):
        mine = np.zeros((*round.logits.shape[:2], max(self.context.widths)), np.float32)
        mine[..., : self.context.width] = round.logits
        gathered = np.empty((self.context.ranks, *mine.shape), np.float32)
        self.context.all_gather(mine, gathered)
        parts = [
            part[..., :width] for part, width in zip(gathered, self.context.widths, strict=True)
        ]
        super().run(Altered(round, logits=np.concatenate(parts, -1)))


class Requests(Standard):
    """It asserts what the manual says of requests."""

    def reset(self):
        self.next, self.gone = {}, set()

    def prepare(self, round):
        self.reset()

    def run(self, round):
        now = dict(zip(round.seeds.tolist(), round.positions.tolist(), strict=True))
        assert len(now) == round.batch
        assert not self.gone & now.keys()
        assert all(now[seed] == self.next[seed] for seed in now.keys() & self.next.keys())
        assert not self.next or now.keys() & self.next.keys()
        assert (round.tokens == -1).all()
        self.gone |= self.next.keys() - now.keys()
        super().run(round)
        ends = round.positions + (round.tokens >= 0).sum(-1)
        self.next = dict(zip(now, ends.tolist(), strict=True))
        round.positions[...] = round.draft_tokens[...] = 0  # Inputs may be changed.


class BlockRule(lockstep.Verifier):
    def run(self, round):
        random = np.random.default_rng(round.seeds + round.positions)
        rows, positions = np.arange(round.batch), np.arange(round.depth)
        p = target_probs(round)
        q = np.pad(round.draft_probs, ((0, 0), (0, 1), (0, 0)))
        drafted = (rows[:, None], positions, round.draft_tokens)
        weights = np.ones((round.batch, round.depth + 1))
        for at, ratios in enumerate((p[drafted] / q[drafted]).T):
            weights[:, at + 1] = np.minimum(1, weights[:, at] * ratios)
        residuals = np.maximum(weights[..., None] * p - q, 0)
        left = residuals.sum(-1)
        chances = (left / np.maximum(left + 1 - weights, 1e-30))[:, 1:]
        count = ((random.random(chances.shape) < chances) * (positions + 1)).max(-1)
        residual = residuals[rows, count] + 1e-20 * p[rows, count]
        noise = random.exponential(size=residual.shape)
        round.tokens[:, :-1] = np.where(positions < count[:, None], round.draft_tokens, -1)
        round.tokens[rows, count] = (residual / noise).argmax(-1)


class OnlySmallBatches(Standard):
    @classmethod
    def unsupported(cls, case):
        return "too many rows" if case.batch > 32 else None
