#!/usr/bin/env python3
"""The selector's round as one would write it in PyTorch, timed as `lockstep bench` times its steps.

It is one rank with the whole vocabulary and a cached bias, and so has no communication.
"""

import functools
import statistics
import time

import torch

VOCAB, DEPTH, SUPPORT, CACHED_ROWS, INPUT_SETS = 129_280, 5, 32, 256, 16


def draft(logits, bias, anchor, draws):
    previous, outputs = anchor, []
    for position in range(DEPTH):
        scores, ids = (logits[:, position] + bias[previous % CACHED_ROWS]).topk(SUPPORT)
        q = (scores.float() / 0.7).softmax(-1)
        place = (q.cumsum(-1) < draws[:, position, None]).sum(-1, keepdim=True)
        previous = ids.gather(1, place.clamp(max=SUPPORT - 1))[:, 0]
        outputs.append((previous, ids, q))
    return outputs


def microseconds_at(batch):
    noise = functools.partial(torch.randn, device="cuda", dtype=torch.bfloat16)
    bias, graphs = noise(CACHED_ROWS, VOCAB), []
    for _ in range(INPUT_SETS):
        anchor = torch.randint(VOCAB, (batch,), device="cuda")
        inputs = (noise(batch, DEPTH, VOCAB), bias, anchor, torch.rand(batch, DEPTH, device="cuda"))
        draft(*inputs)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            draft(*inputs)
        graphs.append((graph, inputs))
    times = []
    for _ in range(21):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for graph, _ in 4 * graphs:
            graph.replay()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6 / (4 * INPUT_SETS))
    return statistics.median(times[1:])


if __name__ == "__main__":
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    for batch in (1, 4, 16, 64):
        print(f"batch {batch:>2}: {microseconds_at(batch):7.1f} us a round")
