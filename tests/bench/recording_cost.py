#!/usr/bin/env python3
"""The soak rate with and without each kind of recording. They take turns, so that a drift of the
machine hits all alike.

    recording_cost.py LOCKSTEP REPETITIONS [OPTION...]
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WAYS = {
    "nothing": ["--no-events", "--no-cupti"],
    "events": ["--no-cupti"],
    "events and quiet": [],
    "and kernels": ["--trace-kernels"],
}


def rate_of(command):
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([*command, "--out", out], check=True, capture_output=True)
        (case,) = json.loads(Path(out, "result.json").read_bytes())["cases"]
    return case["rounds_checked"] / case["seconds"]


def main(program, repetitions, *options):
    rates = {name: [] for name in WAYS}
    for _ in range(int(repetitions)):
        for name, way in WAYS.items():
            rates[name].append(rate_of([program, "check", *options, *way]))
    baseline = statistics.median(rates["nothing"])
    for name, some in rates.items():
        rate = statistics.median(some)
        spread = f"{min(some):.0f} to {max(some):.0f}"
        print(f"{name:<18}{rate:8.0f} rounds/s ({spread}), cost {1 - rate / baseline:+.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
