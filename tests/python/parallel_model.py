"""A small decoder with hand-written tensor parallelism, which knows nothing of Lockstep.

Usage: parallel_model.py RANKS [OPTION=VALUE...]. It forks its ranks, so PyTorch is imported once.
A fault is planted in the last rank.
"""

import contextlib
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

WIDTH, HEADS, VOCAB = 48, 12, 96
OPTIONS = dict(word.partition("=")[::2] for word in sys.argv[2:])
FAULT, BAD_STEP = OPTIONS.get("fault"), int(OPTIONS.get("at", 3))
DEVICE, DTYPE = OPTIONS.get("device", "cpu"), getattr(torch, OPTIONS.get("dtype", "float32"))
PROMPT = [71, 83, 29]
group = None


def shard(cls, inputs, outputs, axis):
    """Every rank draws the whole weight, and keeps its part."""
    weight = torch.randn(outputs, inputs) / inputs**0.5
    layer = cls(1, 1, bias=False)
    layer.weight = nn.Parameter(weight.chunk(group.size(), axis)[group.rank()].clone())
    return layer


class Row(nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        dist.all_reduce(y, dist.ReduceOp.SUM, group)
        return y


class RMSNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(1 + torch.randn(width) / 10)

    def forward(self, x):
        wide = x.float()
        return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(
            x.dtype
        ) * self.weight


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = (shard(nn.Linear, WIDTH, WIDTH, 0) for _ in range(3))
        self.q_norm = RMSNorm(WIDTH // HEADS)
        self.softmax = nn.Softmax(-1)
        self.o = shard(Row, WIDTH, WIDTH, 1)

    def forward(self, x):
        q, k, v = (
            one(x).unflatten(-1, (-1, WIDTH // HEADS)).transpose(1, 2)
            for one in (self.q, self.k, self.v)
        )
        mixed = self.softmax(self.q_norm(q) @ k.transpose(-1, -2)) @ v
        return self.o(mixed.transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    """Its shard is as wide as the stream, and it sums outside the layer that made the parts."""

    def __init__(self):
        super().__init__()
        self.up = shard(nn.Linear, WIDTH, WIDTH * group.size(), 0)
        self.act = nn.ReLU()
        self.inner_norm = RMSNorm(WIDTH)
        self.down = shard(nn.Linear, WIDTH * group.size(), WIDTH, 1)

    def forward(self, x):
        y = self.down(self.inner_norm(self.act(self.up(x))))
        dist.all_reduce(y, group=group)
        return y


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.attention = RMSNorm(WIDTH), Attention()
        self.mlp_norm, self.mlp = RMSNorm(WIDTH), Mlp()
        self.drop = nn.Dropout(float(FAULT == "seed") / 4)

    def forward(self, x):
        x = x + self.attention(self.attention_norm(x))
        return x + self.drop(self.mlp(self.mlp_norm(x)))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, WIDTH)
        self.layers = nn.ModuleList(Block() for _ in range(int(OPTIONS.get("layers", 2))))
        self.norm = RMSNorm(WIDTH)
        self.head = shard(nn.Linear, WIDTH, VOCAB, 0)

    def forward(self, ids):
        x = self.embed(ids)
        for layer in self.layers:
            x = layer(x)
        return self.head(self.norm(x))[:, -1]


def flip_a_bit(_module, _inputs, output):
    flipped = output.clone()
    flipped.view(torch.uint8).view(-1)[4] ^= 1
    return flipped


def plant(model, step):
    """Before each step of the faulty rank. Returns what undoes it."""
    where = model.get_submodule(OPTIONS.get("in", "layers.1.mlp_norm"))
    if FAULT == "weight" and step == BAD_STEP:
        where.weight.data *= 1.5
    if FAULT == "seed" and step == 0:
        torch.manual_seed(99)
    if step != BAD_STEP:
        return None
    hooks = {
        "bit": flip_a_bit,
        "nan": lambda *call: call[2] * torch.nan,
        "overflow": lambda *call: -call[2].abs() * torch.inf,
        "hang": lambda *_: time.sleep(600),
        "kill": lambda *_: os.kill(os.getpid(), signal.SIGKILL),
        "detour": lambda *call: model.norm(call[2]).new_zeros(()) + call[2],
    }
    return where.register_forward_hook(hooks[FAULT]) if FAULT in hooks else None


def in_a_graph(model, ids):
    static = ids.clone()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        model(static)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        logits = model(static)
    return lambda new: (static.copy_(new), graph.replay(), logits)[-1]


def runner_for(model, ids):
    mode, backend = OPTIONS.get("mode", "eager"), OPTIONS.get("backend", "aot_eager")
    if mode == "compiled":
        return torch.compile(model, backend=backend, fullgraph=True)
    if mode == "forward":
        return torch.compile(model.forward, backend=backend, fullgraph=True)
    if mode == "function":
        return torch.compile(lambda ids: model(ids) + 0, backend=backend, fullgraph=True)
    if mode == "regions":
        torch._dynamo.config.cache_size_limit = 1
        for layer in model.layers:
            layer.compile(backend=backend, fullgraph=True)
    return in_a_graph(model, ids) if mode == "graph" else model


@torch.no_grad()
def generate(rank, ranks):
    global group
    size = int(OPTIONS.get("tp", ranks))
    groups = [dist.new_group(list(range(first, first + size))) for first in range(0, ranks, size)]
    group = groups[rank // size]
    torch.manual_seed(0)
    model = Decoder().to(DEVICE, DTYPE)
    ids = torch.tensor([PROMPT], device=DEVICE) + rank // size
    run = runner_for(model, ids)
    reference = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))
    for step in range(int(OPTIONS.get("steps", 6))):
        planted = plant(model, step) if rank == ranks - 1 else None
        if "reference" in OPTIONS and rank == 0:
            reference(torch.randn(1, 4))
        part = run(ids[:, -1:] if "short" in OPTIONS and step < 3 else ids).contiguous()
        parts = [torch.empty_like(part) for _ in range(size)]
        dist.all_gather(parts, part, group=group)
        logits = torch.cat(parts, -1)
        ids = torch.cat([ids[:, 1:], logits.argmax(-1, keepdim=True)], 1)
        if FAULT == "token" and rank == ranks - 1 and step == BAD_STEP - 1:
            ids[0, -1] = (ids[0, -1] + 1) % VOCAB
        if planted:
            planted.remove()
        if rank == 0 and "print" in OPTIONS:
            print("logits", logits.view(torch.uint8).cpu().numpy().tobytes().hex(), flush=True)
    if "serve" in OPTIONS:  # The others wait for the next request, which never comes.
        if rank == 0:
            Path("idle").touch()
            time.sleep(600)
        dist.broadcast(ids, 0)


def wait_for_all():
    """A rank can leave NCCL's barrier, and exit, while its peer still needs it there."""
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    dist.barrier(dist.new_group(backend="gloo") if DEVICE == "cuda" else None)


def main():
    ranks = int(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        children = []
        for rank in range(ranks):
            if child := os.fork():
                children.append(child)
                continue
            backend = "nccl" if DEVICE == "cuda" else "gloo"
            if DEVICE == "cuda":
                torch.cuda.set_device(rank % torch.cuda.device_count())
            dist.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=ranks)
            try:
                generate(rank, ranks)
                wait_for_all()
            except BaseException:
                sys.excepthook(*sys.exc_info())
                os._exit(1)
            os._exit(0)
        with contextlib.suppress(KeyboardInterrupt):
            return any([os.waitpid(child, 0)[1] for child in children])


if __name__ == "__main__":
    sys.exit(int(bool(main())))
