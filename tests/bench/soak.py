#!/usr/bin/env python3
"""Jittered checks of groups of 2, 4 and 8 ranks, with the memory of each over time.

Small grids make most rounds, and share a GPU if one MPS daemon serves them all. Large ones reach
the kernel's other paths, and take the GPU in turn.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMON = ("--jitter", "--markov-rank=16", "--mode=graph", "--link=peer", "--no-events")
SMALL = ("--vocab=4099", "--drain-every=4096")
SIDE_BY_SIDE = (
    (2, *SMALL, "--workload=switching"),
    (2, *SMALL, "--workload=cached", "--batch=1", "--depth=2"),
    (4, *SMALL, "--workload=mixed", "--batch=1", "--depth=2"),
    (8, *SMALL, "--workload=mixed", "--batch=1", "--depth=2"),
)
IN_TURN = (
    (2, "--vocab=129280", "--workload=model", "--batch=4"),
    (4, "--vocab=262144", "--workload=mixed", "--batch=64"),
)


def megabytes_of(folder):
    """The resident memory of all processes whose command names the folder."""
    pages = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if bytes(folder) in (process / "cmdline").read_bytes():
                pages += int((process / "statm").read_text().split()[1])
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)


def soak(groups, seconds, seed):
    """How many rounds the groups checked, and whether all passed."""
    scratch = Path(tempfile.mkdtemp(prefix="lockstep-soak-"))
    folders = [scratch / f"group{number}" for number in range(len(groups))]
    cores, runs = sorted(os.sched_getaffinity(0)) * 16, []
    for (ranks, *options), folder in zip(groups, folders, strict=True):
        own, cores = ",".join(map(str, cores[:ranks])), cores[ranks:]
        command = ["taskset", "-c", own, sys.executable, "-m", "lockstep", "check", *COMMON]
        command += [f"--ranks={ranks}", f"--duration={seconds}", f"--seed={seed + len(runs)}"]
        command += [*options, f"--out={folder}"]
        runs.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))

    memory = []
    for _ in range(4):
        time.sleep(seconds / 4)
        memory.append([megabytes_of(folder) for folder in folders])
    statuses, total = [run.wait() for run in runs], 0
    for number, folder in enumerate(folders):
        result = json.loads((folder / "result.json").read_text())
        total += result["rounds_checked"]
        print(*groups[number])
        print(f"   {result['verdict']}, {result['rounds_checked']:,} rounds", end=" ")
        print(f"on {result['backend']}", "under MPS" * result["mps"])
        print("   MB after each quarter:", *(quarter[number] for quarter in memory))
        for finding in result["findings"]:
            print("  ", finding)
    if any(statuses):
        print(f"exit codes {statuses}; the runs' folders are in {scratch}")
    else:
        shutil.rmtree(scratch)
    return total, not any(statuses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    outcomes = [soak(SIDE_BY_SIDE, options.seconds, options.seed)]
    outcomes += [soak([group], options.seconds / 10, options.seed) for group in IN_TURN]
    rounds, passes = zip(*outcomes, strict=True)
    print(f"{sum(rounds):,} rounds in all")
    sys.exit(int(not all(passes)))
