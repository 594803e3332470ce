"""Times `lockstep report` on made-up events that are like those of a traced `lockstep check`.

python tests/bench/report_bench.py build/bin/lockstep [--events N] [--keep FOLDER]
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

START_NS = 1_800_000_000_000_000_000
ROUND_NS = 40_000
KERNELS = (("feed", 0, 6_000), ("draft", 7_000, 28_000), ("record", 36_000, 3_000))


def window_events(rank: int, first: int, rounds: int) -> Iterator[dict[str, object]]:
    began = START_NS + first * ROUND_NS * 2 + rank * 900
    drained = rounds * ROUND_NS + 30_000

    def event(
        name: str, mark: str, at: int, took: int = 0, stage: str = "rounds", **metadata: object
    ) -> dict[str, object]:
        return {
            "schema": "lockstep.events/1",
            "run_id": "bench",
            "request_id": f"model-b4-d5/{first}-{first + rounds - 1}",
            "stage": stage,
            "event": name,
            "mark": mark,
            "time_ns": began + at,
            **({"elapsed_ns": took} if took else {}),
            "rank": rank,
            "pid": 100 + rank,
            "thread": 100 + rank,
            "metadata": {"variant": "peer/graph", **metadata},
        }

    submitted = 10_000 + rounds * 5_000
    if first == 0:
        yield event("started", "INSTANT", 0, stage="recorder", clock="one")
    yield event("barrier", "BEGIN", 0)
    yield event("barrier", "END", 5_000, 5_000)
    yield event("submit", "BEGIN", 6_000, first=first, rounds=rounds, profiled=0)
    for index in range(rounds):
        yield event("launch", "INSTANT", 7_000 + index * 5_000, round=first + index)
    yield event("submit", "END", submitted, submitted - 6_000)
    yield event("drain", "BEGIN", submitted)
    yield event("drain", "END", drained, drained - submitted)
    yield event("records", "SEND", drained + 1_000)
    yield event("records", "RECEIVE", drained + 9_000)
    for index in range(rounds):
        for role, offset, took in KERNELS:
            at = 20_000 + index * ROUND_NS + offset
            metadata = {"stream": 7, "role": role, "round": first + index}
            yield event(f"{role}_kernel", "SPAN", at, took, "gpu", **metadata)


def write_events(folder: Path, events: int, window: int) -> None:
    for rank in range(2):
        with (folder / f"events_rank_{100 + rank}.jsonl").open("w") as file:
            written = first = 0
            while written < events / 2:
                for event in window_events(rank, first, window):
                    print(json.dumps(event, separators=(",", ":")), file=file)
                    written += 1
                first += window


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lockstep")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--window", type=int, default=64, help="rounds in a request")
    parser.add_argument("--keep", type=Path, help="write here, and leave the files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(exist_ok=True)
        write_events(folder, arguments.events, arguments.window)
        for _ in range(3):
            began = time.perf_counter()
            text = subprocess.check_output([arguments.lockstep, "report", folder], text=True)
            print(f"{time.perf_counter() - began:.2f} s")
        print(text.splitlines()[0])
        print(f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3:.0f} MB resident")
        for path in sorted(folder.iterdir()):
            print(f"{path.stat().st_size / 1e6:9.2f} MB  {path.name}")


if __name__ == "__main__":
    main()
