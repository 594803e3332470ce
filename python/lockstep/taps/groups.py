"""Which ranks of a plain program are tensor-parallel, as its collectives show.

Data parallelism has few collectives within a step, and most are of flat weights or of statistics.
So it is the group with the most collectives of activations in the first step that has any.
"""

from collections import Counter

import torch.distributed as dist

from lockstep._tensors import Tensor

Ranks = tuple[int, ...]


class GroupGuess:
    def __init__(self) -> None:
        self._collectives: Counter[Ranks] = Counter()

    def count(self, ranks: Ranks, tensor: Tensor) -> None:
        if tensor.dim() > 1 and tensor.is_floating_point():
            self._collectives[ranks] += 1

    @property
    def has_candidate(self) -> bool:
        return bool(self._collectives)

    @property
    def is_certain(self) -> bool:
        """Whether this rank is in one group only, so that the step's end would tell no more."""
        if not self.has_candidate:
            return False
        groups = dist.distributed_c10d._world.pg_group_ranks.values()
        own = {frozenset(one) for one in groups if len(one) > 1 and dist.get_rank() in one}
        return len(own) == 1

    def take(self) -> Ranks:
        """In a tie the closest ranks win, since launchers put tensor parallelism there."""
        counts, self._collectives = self._collectives, Counter()
        return max(counts, key=lambda ranks: (counts[ranks], ranks[0] - ranks[-1]))
