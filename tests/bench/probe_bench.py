"""What a record adds to a round of an engine's graph, beside the same graph without it."""

import statistics
import tempfile

import torch

import lockstep

ROUNDS = 200


def microseconds(work):
    """The median over 9 replays of a graph of many rounds."""
    graph = torch.cuda.CUDAGraph()
    work()
    with torch.cuda.graph(graph):
        for _ in range(ROUNDS):
            work()
    times = []
    for _ in range(9):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / ROUNDS)
    return statistics.median(times)


def main(folder):
    torch.set_default_device("cuda:0")
    epoch = torch.zeros(4, dtype=torch.int64)
    outputs = {
        "tokens": torch.zeros(4, 5),
        "ids": torch.zeros(4, 5, 32),
        "q": torch.zeros(4, 5, 32),
    }
    logits = torch.randn(4, 5, 64640, dtype=torch.bfloat16)
    print(torch.cuda.get_device_name())
    print(f"{'no probe':<24}{microseconds(lambda: epoch.add_(1)):8.1f} us a round")
    for name, enabled, inputs, digested in (
        ("off", False, {}, []),
        ("outputs", True, {}, []),
        ("with-logits", True, {"logits": logits}, []),
        ("with-digested-logits", True, {"logits": logits}, ["logits"]),
    ):
        probe = lockstep.Probe(0, "cuda:0", folder=folder, enabled=enabled)
        context = probe.watch(
            name, match=outputs, advance={"epoch": epoch}, inputs=inputs, digested=digested
        )
        time = microseconds(lambda context=context: (epoch.add_(1), context.record()))
        print(f"{name:<24}{time:8.1f} us a round")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as rings:
        main(rings)
