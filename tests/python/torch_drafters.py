"""PyTorch drafters, each for one part of the interface."""

import ctypes
import time

import torch
import torch.distributed as dist

import lockstep


class Inputs(lockstep.TorchDrafter):
    """Shows its inputs, whose bits must be the same on every backend."""

    promise = lockstep.Promise("agree", deterministic=True)

    def prepare(self, round):
        context = self.context
        for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.int8):
            tensor = context.add_input(str(dtype), dtype, (7, 33), low=-100, high=100)
            round.watch(str(dtype), tensor)
        round.watch("draws", round.draws)
        self.whole = context.add_input("x", torch.float32, (4, 6), low=0, high=1)
        self.half = context.add_input(
            "x", "float32", (4, 6), shard=(-1, 3 * context.rank, 3), high=1
        )
        self.lost = round.watch("lost", torch.zeros(4, 6, device=context.device), "zero")

    def run(self, round):
        joined = torch.zeros_like(self.whole)
        joined[:, 3 * self.context.rank :][:, :3] = self.half
        dist.all_reduce(joined)
        self.lost.copy_(joined != self.whole)


class OverNccl(lockstep.TorchDrafter):
    """Gathers once through the context, and once through its communicator."""

    backends = ("cuda",)
    links = ("nccl",)

    def prepare(self, round):
        context = self.context
        self.mine = context.add_input(
            "x", torch.uint8, (2, 64), shard=(0, context.rank, 1), high=256
        )
        self.whole = context.add_input("x", torch.uint8, (2, 64), high=256)
        self.both = torch.zeros(2, 2, 64, dtype=torch.uint8, device=context.device)
        self.wrong = round.watch("wrong", torch.zeros_like(self.both), "zero")

    def run(self, round):
        self.context.all_gather(self.mine, self.both[0])
        mine, both, communicator, stream = map(
            ctypes.c_void_p,
            (
                self.mine.data_ptr(),
                self.both[1].data_ptr(),
                self.context.nccl_comm,
                self.context.stream,
            ),
        )
        uint8 = 1
        nccl = ctypes.CDLL("libnccl.so.2")
        assert nccl.ncclAllGather(mine, both, ctypes.c_size_t(64), uint8, communicator, stream) == 0
        self.wrong.copy_(self.both != self.whole)


class SlowStart(Inputs):
    """Rank 1 takes long over its first round, as a compiler does."""

    has_run = False

    def run(self, round):
        if self.context.rank == 1 and not SlowStart.has_run:
            time.sleep(4)
        SlowStart.has_run = True
        super().run(round)


class Raises(lockstep.TorchDrafter):
    def __init__(self, context):
        if context.rank == 0:
            torch.zeros(2) @ torch.zeros(3)
        dist.all_reduce(torch.zeros(1))

    def run(self, round):
        raise AssertionError("set-up has failed")
