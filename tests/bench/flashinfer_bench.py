#!/usr/bin/env python3
"""A round's five top-32s with FlashInfer, timed as `lockstep bench` times its steps.

It selects from one shard and does nothing else: no bias, exchange, sorting or draw. The arguments
name the forms to time, by default all. Written for FlashInfer 0.7.8.
"""

import functools
import os
import statistics
import sys
import time

import torch
from flashinfer import topk, version

COLUMNS, DEPTH, SUPPORT, INPUT_SETS = 64_640, 5, 32, 16


def in_clusters(scores):
    # top_k() takes this kernel only on compute capability 10, though it runs on 9 too.
    ids, values = topk.topk_clusters_exact(scores, SUPPORT, output_values=True)
    return values, ids


def through(algorithm, ties, scores):
    os.environ["FLASHINFER_TOPK_ALGO"] = algorithm
    return topk.top_k(scores, SUPPORT, tie_break=ties)


# Left to itself, top_k() takes CUB at these shapes.
FORMS = {
    "clusters": in_clusters,
    "cub": functools.partial(through, "cub", topk.TopKTieBreak.NONE),
    "radix": functools.partial(through, "default", topk.TopKTieBreak.NONE),
    "cub-lower-id": functools.partial(through, "cub", topk.TopKTieBreak.SMALL),
    "radix-lower-id": functools.partial(through, "default", topk.TopKTieBreak.SMALL),
}


def check(form, scores, values, ids):
    right = torch.equal(values.sort(descending=True).values, scores.topk(SUPPORT).values)
    right &= torch.equal(scores.gather(1, ids.long()), values)
    if form.endswith("lower-id"):
        best = scores.sort(descending=True, stable=True).indices[:, :SUPPORT]
        right &= torch.equal(ids.long().sort().values, best.sort().values)
    if not right:
        sys.exit(f"{form} differs from PyTorch at batch {len(scores)}")


def microseconds_at(form, batch):
    select, graphs = FORMS[form], []
    for _ in range(INPUT_SETS):
        logits = torch.randn(DEPTH, batch, COLUMNS, device="cuda", dtype=torch.bfloat16)
        select(logits[0])
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            outputs = [select(scores) for scores in logits]
        graphs.append((graph, logits, outputs))
    graph.replay()
    for scores, (values, ids) in zip(logits, outputs, strict=True):
        check(form, scores, values, ids)
    times = []
    for _ in range(21):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for graph, *_ in 4 * graphs:
            graph.replay()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6 / (4 * INPUT_SETS))
    return statistics.median(times[1:])


if __name__ == "__main__":
    forms = sys.argv[1:] or FORMS
    if not FORMS.keys() >= set(forms):
        sys.exit(f"the forms are {', '.join(FORMS)}")
    print(f"FlashInfer {version.__version__} on {torch.cuda.get_device_name()}")
    for form in forms:
        for batch in (1, 4, 16, 64):
            print(f"{form:<14} batch {batch:>2}: {microseconds_at(form, batch):7.1f} us a round")
