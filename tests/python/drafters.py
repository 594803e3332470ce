"""Drafters on the host, each for one part of the interface."""

import os
import time

import numpy as np
from numpy_drafter import TopK

import lockstep


class Hidden(lockstep.Drafter):
    """Code that is no selector at all: a row-parallel layer, and its all-reduce."""

    promise = lockstep.Promise("agree", deterministic=True)
    links = ("mpi",)

    def __init__(self, context):
        super().__init__(context)
        shard = (1, 3 * context.rank, 3)
        self.x = context.add_input("x", np.float32, (5, 6), shard=shard)
        self.whole = context.add_input("x", np.float32, (5, 6))
        self.counts = context.add_input("counts", np.int16, (64,), low=-3, high=4)
        self.halves = context.add_input(
            "halves", np.float16, (64,), low=2, high=float(context.option("high") or 8)
        )
        self.both = np.zeros((2, 5, 3), np.float32)
        self.step = np.zeros((), np.uint8)

    def prepare(self, round):
        self.joined = round.watch("joined", np.zeros((5, 6), np.float32), rewritten=True)
        self.wrong = round.watch("wrong", np.zeros(5, np.bool_), "zero")
        round.watch("counts", self.counts)
        round.watch("halves", self.halves)
        round.watch("step", self.step, "advance", step=1)

    def run(self, round):
        bug = self.context.option("bug") if self.context.rank == 1 else None
        self.context.all_gather(self.x, self.both)
        self.step += np.uint8(0 if bug == "stuck" and self.step == 9 else 1)
        if bug != "unwritten" or self.step < 10:
            self.joined[...] = np.concatenate(self.both, axis=1)
            self.wrong[...] = (self.joined != self.whole).any(axis=1)


class PeerMemory(lockstep.Drafter):
    links = ("peer",)

    def __init__(self, context):
        super().__init__(context)
        assert context.exchange(b"ab"[: context.rank]) == b"ab"[: 1 - context.rank]
        self.inbox, self.outbox = (
            context.view(at, "int64", (2,)) for at in context.peer_buffer(16)
        )
        self.epoch = np.zeros(1, np.int64)

    def prepare(self, round):
        round.watch("epoch", self.epoch, "advance", step=1)
        self.stale = round.watch("stale", np.zeros(1, np.bool_), "zero")

    def run(self, round):
        self.epoch += 1
        slot = self.epoch[0] % 2
        self.stale[0] = self.inbox[slot] > self.epoch[0]
        self.outbox[slot] = self.epoch[0]
        while self.inbox[slot] < self.epoch[0] and not self.context.aborted():
            os.sched_yield()


class LargeState(lockstep.Drafter):
    """Each round counts itself in all of a digested tensor, and its last element must keep up."""

    def prepare(self, round):
        self.counts = round.watch("counts", np.zeros(8192, np.int64), digested=True)
        self.lead = round.watch("lead", np.zeros(1, np.int64), "zero")

    def run(self, round):
        self.counts += 1
        self.lead[0] = self.counts[-1] - self.counts[0]


class GroupMemory(lockstep.Drafter):
    """Each rank stores its shard's place into every rank's memory."""

    links = ("peer",)
    group_sizes = (1, 3)

    @classmethod
    def unsupported(cls, case):
        assert (sum(case.widths), case.widths[0]) == (case.vocab_size, case.split)
        return "too narrow" if case.narrowest_shard < 5 else None

    def __init__(self, context):
        super().__init__(context)
        ranks = range(context.ranks)
        assert context.exchange_all(b"x" * context.rank) == [b"x" * rank for rank in ranks]
        if function := context.option("calls"):
            getattr(context, function)({"exchange": b"", "peer_buffer": 8}[function])
        self.boxes = [
            context.view(at, "int64", (context.ranks, 2))
            for at in context.peer_buffers(16 * context.ranks)
        ]

    def prepare(self, round):
        self.wrong = round.watch("wrong", np.zeros((self.context.ranks, 2), np.bool_), "zero")

    def run(self, round):
        context = self.context
        for box in self.boxes:
            box[context.rank, 0] = context.first_column + 1
            box[context.rank, 1] = context.width
        inbox = self.boxes[context.rank]
        while not inbox.all() and not context.aborted():
            os.sched_yield()
        self.wrong[:, 0] = inbox[:, 0] - 1 != context.first_columns
        self.wrong[:, 1] = inbox[:, 1] != context.widths


class OddOne(lockstep.Drafter):
    group_sizes = lockstep.ANY_RANKS

    def prepare(self, round):
        self.value = round.watch("value", np.zeros(1), rewritten=True)

    def run(self, round):
        self.value[0] = self.context.rank == 2


class CounterPerShape(lockstep.Drafter):
    def prepare(self, round):
        round.steps = round.watch("steps", np.zeros(1, int), "advance", step=1)

    def run(self, round):
        round.steps += 1


class Rebinds(CounterPerShape):
    """It replaces one of its outputs. With the option `other` it writes into another."""

    def prepare(self, round):
        super().prepare(round)
        self.rebound = round.watch("rebound", np.zeros(1))
        if self.context.option("other"):
            round.watch("written", round.steps)

    def run(self, round):
        super().run(round)
        self.rebound = np.full(1, self.context.rank)


class Bulky(lockstep.Drafter):
    def prepare(self, round):
        round.cache = round.watch("cache", np.zeros(24 << 20, np.uint8))

    def run(self, round):
        round.cache[0] += 1


class Narrow(TopK):
    """Its own outputs, in other types, and only small shapes."""

    @classmethod
    def unsupported(cls, case):
        return "two rows at most" if case.batch > 2 else super().unsupported(case)

    def prepare(self, round):
        round.watch("ids", round.ids.astype(np.uint16))
        round.watch("q", round.q.astype(round.logits.dtype))
        round.watch("tokens", round.tokens.astype(np.int64))


class Exact(lockstep.Drafter):
    """The contract's bits with a support of one, and its bias."""

    promise = lockstep.Promise("exact", support=1, greedy_q="one-hot")
    links = ("mpi",)
    bias = "any-order"

    def run(self, round):
        context = self.context
        round.tokens[...] = round.ids[..., 0] = round.q[..., 0] = 0
        for row in range(round.live_rows):
            previous = round.anchor[row]
            for position in range(round.depth):
                scores = round.logits[row, position]
                if context.markov_in is not None and context.option("bug") != "no-bias":
                    factors = context.markov_in[previous].astype(np.float32)
                    scores = scores + (context.markov_out.astype(np.float32) @ factors).astype(
                        scores.dtype
                    )
                best = scores.astype(np.float32).argmax()
                both = np.empty((2, 2))
                context.all_gather(
                    np.array([scores[best], best + context.first_column], float), both
                )
                previous = int(both[both[:, 0].argmax(), 1])
                round.tokens[row, position] = round.ids[row, position] = previous
                round.q[row, position] = 1


class Troubled(TopK):
    """On rank 1, it does what its option `trouble` says."""

    def has(self, trouble):
        return self.context.rank == 1 and self.context.option("trouble") == trouble

    def __init__(self, context):
        super().__init__(context)
        self.rounds = 0
        if self.has("create"):
            raise KeyError("no weights")
        if self.has("exit"):
            raise SystemExit(0)
        context.exchange(b"")

    def prepare(self, round):
        if self.has("shape"):
            round.watch("q", np.zeros(3, np.float32))
        if self.has("strided"):
            round.watch("logits", round.logits)
        if self.has("buffer"):
            self.context.peer_buffer(8)
        if self.has("extra"):
            round.watch("extra", np.zeros(1))

    def run(self, round):
        self.rounds += 1
        if self.rounds == 7:
            if self.has("round"):
                raise ValueError("round six")
            if self.has("replace"):
                round.q = round.q.copy()
            if self.has("size"):
                self.context.all_gather(np.zeros(1), np.zeros(2))
            if self.has("hang"):
                time.sleep(600)
        super().run(round)


class Undecided(TopK):
    @classmethod
    def unsupported(cls, case):
        return case.no_such_field


class Idle(lockstep.Drafter):
    def run(self, round):
        pass


class Unshaken(lockstep.Drafter):
    """No fault around it changes what it watches."""

    def prepare(self, round):
        round.watch("flag", np.zeros(1), "zero")

    def run(self, round):
        pass


class FailsInWarmUp(Hidden):
    """Rank 1's first exchange fails, and no later one."""

    def prepare(self, round):
        super().prepare(round)
        self.sticky = round.watch("sticky", np.zeros(1, np.uint32), "zero")
        self.is_cold = self.context.rank == 1

    def run(self, round):
        super().run(round)
        self.sticky[0] |= self.is_cold
        self.is_cold = False
