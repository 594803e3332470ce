"""What a `deadline` says of an exchange, and how soon the run ends."""

import os
import signal
import subprocess
import time
from pathlib import Path

from support import NATIVE, Outcome, failure_of, finding


def rank_process(rank):
    """Of the two processes with this rank and folder, the supervisor's child."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_rank = f"OMPI_COMM_WORLD_RANK={rank}\0" in (process / "environ").read_text()
            if is_rank and (process / "cwd").readlink() == Path.cwd():
                found[int(process.name)] = int(
                    (process / "stat").read_text().rpartition(")")[2].split()[1]
                )
        except OSError:
            continue
    (child,) = (pid for pid, parent in found.items() if parent in found)
    return child


def test_a_rank_that_stops_within_a_window_is_named_with_the_epoch_awaited():
    # The oracle has no part in a window, so the stop comes before the first check.
    case = (
        "--workload=flat",
        "--batch=1",
        "--vocab=2000000",
        "--rounds=5000",
        "--drain-every=5000",
    )
    command = [NATIVE, "check", "--backend=host", "--timeout=2", "--out=run", *case]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        time.sleep(1.5)
        os.kill(rank_process(1), signal.SIGSTOP)
        out, _ = process.communicate(timeout=60)
    assert process.returncode == 1
    found = finding(Outcome(1, out, "").report, "deadline")
    assert found.rank == 1
    assert "rank 0 gave up waiting for epoch" in found.message
    assert found.message.endswith("so the peer never came")


def test_a_peer_that_is_ahead_disagreed():
    report = failure_of(None, backend="host", inject="slot-reuse", markov_rank=0, timeout=2)
    assert "so the peer disagreed" in finding(report, "sticky").message
