#!/usr/bin/env python3
"""Jittered checks of several groups side by side, with the memory of each over time.

Their grids are small, so they can share a GPU if one MPS daemon serves them all.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SMALL = ("--vocab=4099", "--markov-rank=16", "--mode=graph", "--link=peer", "--drain-every=4096")
GROUPS = (
    (2, "--workload=switching"),
    (2, "--workload=cached", "--batch=1", "--depth=2"),
    (4, "--workload=mixed", "--batch=1", "--depth=2"),
    (8, "--workload=mixed", "--batch=1", "--depth=2"),
)


def megabytes_of(folder):
    """The resident memory of all processes whose command names the folder."""
    pages = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if bytes(folder) in (process / "cmdline").read_bytes():
                pages += int((process / "statm").read_text().split()[1])
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)


def soak(seconds, seed, scratch):
    folders = [scratch / f"group{number}" for number in range(len(GROUPS))]
    cores, runs = sorted(os.sched_getaffinity(0)) * 16, []
    for (ranks, *options), folder in zip(GROUPS, folders, strict=True):
        own, cores = ",".join(map(str, cores[:ranks])), cores[ranks:]
        command = ["taskset", "-c", own, sys.executable, "-m", "lockstep", "check", "--jitter"]
        command += [f"--ranks={ranks}", f"--duration={seconds}", f"--seed={seed + len(runs)}"]
        command += [*SMALL, *options, "--no-events", f"--out={folder}"]
        runs.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))

    memory = []
    for _ in range(4):
        time.sleep(seconds / 4)
        memory.append([megabytes_of(folder) for folder in folders])
    statuses, total = [run.wait() for run in runs], 0
    for number, folder in enumerate(folders):
        result = json.loads((folder / "result.json").read_text())
        total += result["rounds_checked"]
        print(*GROUPS[number], f"{result['verdict']}, {result['rounds_checked']:,} rounds")
        print("   MB after each quarter:", *(quarter[number] for quarter in memory))
        for finding in result["findings"]:
            print("  ", finding)
    print(f"{total:,} rounds in all")
    return max(statuses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(soak(options.seconds, options.seed, Path(scratch)))
