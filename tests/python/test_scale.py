"""A longer run needs no more memory."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support import BOTH_BACKENDS, IS_SANITIZED, NATIVE

TINY = ("--workload=cached", "--batch=1", "--depth=1", "--vocab=64", "--markov-rank=8")


def peak_kilobytes(backend, rounds):
    """Of the run's largest process. A child's peak counts for the parent that waits for it."""
    options = (f"--backend={backend}", f"--rounds={rounds}", "--drain-every=500", "--mode=graph")
    with subprocess.Popen([NATIVE, "check", *TINY, *options, f"--out={rounds}"]) as check:
        _, status, usage = os.wait4(check.pid, 0)
    assert status == 0
    assert json.loads(Path(f"{rounds}/result.json").read_bytes())["rounds_checked"] == rounds
    return usage.ru_maxrss


@pytest.mark.skipif(IS_SANITIZED, reason="ASan holds freed memory back")
@BOTH_BACKENDS
def test_ten_times_the_rounds_take_the_same_memory(backend):
    assert peak_kilobytes(backend, 200_000) < peak_kilobytes(backend, 20_000) + 2048
