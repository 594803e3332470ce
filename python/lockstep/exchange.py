"""How the probes of two ranks reach each other."""

import datetime
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

from lockstep._native import Error


@runtime_checkable
class Exchange(Protocol):
    def swap(self, mine: memoryview, theirs: memoryview, timeout: float) -> None:
        """Sends `mine` and fills `theirs`, or raises within `timeout` seconds."""


class TorchExchange:
    """Over a gloo group of its own, so that it never waits behind the engine's GPU work.

    Both ranks of `group`, by default the whole world, make it together.
    """

    def __init__(self, group: Any = None) -> None:  # noqa: ANN401
        import torch.distributed as dist

        ranks = dist.get_process_group_ranks(group or dist.group.WORLD)
        if len(ranks) != 2:
            raise Error(f"the group must have two ranks, not {len(ranks)}")
        self._peer = ranks[1 - ranks.index(dist.get_rank())]
        self._group = dist.new_group(
            ranks, backend="gloo", use_local_synchronization=dist.get_world_size() > 2
        )

    def swap(self, mine: memoryview, theirs: memoryview, timeout: float) -> None:
        import torch
        import torch.distributed as dist

        deadline = time.monotonic() + timeout
        transfers = [
            dist.irecv(torch.frombuffer(theirs, dtype=torch.uint8), self._peer, self._group),
            dist.isend(torch.frombuffer(mine, dtype=torch.uint8), self._peer, self._group),
        ]
        for transfer in transfers:
            # To gloo, no time at all means no limit.
            transfer.wait(datetime.timedelta(seconds=max(deadline - time.monotonic(), 0.01)))


class MpiExchange:
    """Over an mpi4py communicator of the two ranks."""

    _TAG = 19539

    def __init__(self, communicator: Any) -> None:  # noqa: ANN401
        if communicator.Get_size() != 2:
            raise Error(f"the communicator must have two ranks, not {communicator.Get_size()}")
        self._communicator = communicator

    def swap(self, mine: memoryview, theirs: memoryview, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        peer = 1 - self._communicator.Get_rank()
        receiving = self._communicator.Irecv(theirs, peer, self._TAG)
        sending = self._communicator.Isend(mine, peer, self._TAG)
        while not (receiving.Test() and sending.Test()):
            if time.monotonic() > deadline:
                if receiving:
                    receiving.Cancel()
                raise TimeoutError("the time ran out")
            time.sleep(0)


class CallbackExchange:
    """Over a function that gives the peer some bytes and returns the peer's.

    It runs on a thread of its own, which is left behind if the time runs out.
    """

    def __init__(self, swap: Callable[[bytes], bytes]) -> None:
        self._swap = swap

    def swap(self, mine: memoryview, theirs: memoryview, timeout: float) -> None:
        outcome: list[bytes | Exception] = []

        def call() -> None:
            try:
                outcome.append(self._swap(bytes(mine)))
            except Exception as error:
                outcome.append(error)

        thread = threading.Thread(target=call, daemon=True)
        thread.start()
        thread.join(timeout)
        if not outcome:
            raise TimeoutError("the time ran out")
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        theirs[:] = outcome[0]
