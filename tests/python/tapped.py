"""What the tests of `exec` on unedited programs share."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from support import HERE, NATIVE, run

EXEC = (NATIVE, "exec", "--out=run")


def model(ranks, **options):
    words = (f"{name}={value}" for name, value in options.items())
    return (sys.executable, HERE / "parallel_model.py", str(ranks), *words)


def script(source):
    return (sys.executable, "-c", source)


RANKS = """import os, torch, torch.distributed as dist
from torch import nn
store = f"file://{{os.getcwd()}}/store{{os.getpid()}}"
rank = next((rank for rank in range(1, {ranks}) if os.fork() == 0), 0)
dist.init_process_group("gloo", store, rank=rank, world_size={ranks})
class Model(nn.Module):
    def forward(self, x):
        {body}
        return x
model = Model()
{then}
os._exit(0) if rank else [os.wait() for _ in range(1, {ranks})]"""


def on_ranks(body="pass", then="model(torch.ones(2, 4))", ranks=2):
    return script(RANKS.format(body=body, then=then, ranks=ranks))


def tap(command, *options, expect=0, env=None):
    return run(*EXEC, *options, "--", *command, expect=expect, env=env)


def logits_in(outcome):
    lines = [line for line in outcome.out.splitlines() if line.startswith("logits ")]
    assert lines
    return lines


def stored_result():
    return json.loads(Path("run/result.json").read_text())


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def serving(command, *options):
    """Until the program is idle. What it prints is in the file `log`."""
    with (
        Path("log").open("w") as log,
        subprocess.Popen(
            [*EXEC, *options, "--", *command], stdout=log, stderr=log, start_new_session=True
        ) as process,
    ):
        try:
            wait_for(lambda: Path("idle").exists() or process.poll() is not None)
            yield process
        finally:
            process.terminate()


def interrupt(process, signal):
    os.killpg(process.pid, signal)
    return process.wait()
