"""Which ranks of a plain program are tensor-parallel, as its collectives show.

Data parallelism has few collectives within a step, and most are of flat weights or of statistics.
So it is the group with the most collectives of activations in the first step that has any.
"""

from collections import Counter
from collections.abc import Collection

import torch.distributed as dist

Ranks = tuple[int, ...]


def _is_consecutive(ranks: Collection[int]) -> bool:
    return max(ranks) - min(ranks) + 1 == len(ranks)


def is_innermost(ranks: Ranks) -> bool:
    """Launchers put tensor parallelism there. Such a group is taken without waiting for the step's
    end, which may never come."""
    others = dist.distributed_c10d._world.pg_group_ranks.values()
    return _is_consecutive(ranks) and not any(
        1 < len(other) < len(ranks) and _is_consecutive(other) for other in others
    )


def busiest(collectives: Counter[Ranks]) -> Ranks:
    return max(collectives, key=lambda one: (collectives[one], _is_consecutive(one), -len(one)))
