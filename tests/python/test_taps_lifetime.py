"""`exec` for as long as a server lives, and how it gets into one."""

import signal
import time
from pathlib import Path

import pytest
from support import finding, run
from tapped import interrupt, model, on_ranks, script, serving, stored_result, tap, wait_for

torch = pytest.mark.torch


@torch
def test_an_idle_server_is_not_hung_and_ctrl_c_gives_its_verdict():
    with serving(model(2, serve=1), "--timeout=2") as process:
        time.sleep(3)
        assert process.poll() is None
        assert interrupt(process, signal.SIGINT) == 0
    assert (stored_result()["verdict"], stored_result()["rounds_checked"]) == ("pass", 6)


@torch
def test_a_rank_that_waits_between_steps_is_left_alone_but_gets_no_pass():
    then = """model(torch.ones(2, 4))
if rank == 1:
    open("idle", "w").close()
    dist.all_reduce(torch.ones(3))
__import__("time").sleep(100)"""
    with serving(on_ranks("dist.all_reduce(x)", then), "--timeout=2") as process:
        time.sleep(6)
        assert process.poll() is None
        process.terminate()
        assert process.wait() == 1
    assert "rank 1 was waiting in a collective after step 0" in Path("log").read_text()


@torch
def test_a_finding_is_told_and_stored_while_the_server_goes_on():
    with serving(model(2, serve=1, fault="weight")) as process:
        wait_for(lambda: "FAIL  step 3: ranks 0 and 1 differ" in Path("log").read_text())
        assert (stored_result()["verdict"], process.poll()) == ("fail", None)
        process.terminate()
        assert process.wait() == 1
    assert stored_result()["findings"][0]["round"] == 3


@torch
def test_a_hang_names_each_ranks_last_place():
    found = finding(tap(model(3, fault="hang"), "--timeout=2", expect=1).report, "deadline")
    assert (found.round, found.rank, found.blame) == (3, 2, "awaited")
    assert found.message.endswith(
        "ranks 0 and 1 were in step 3, waiting in layers.1.mlp (all-reduce call); "
        "rank 2 was in step 3, after layers.1.mlp_norm (input)"
    )


@torch
def test_a_crash_leaves_them_too_and_a_zero_exit_does_not_hide_it():
    forgiving = ("sh", "-c", '"$@" 2>/dev/null || true', "sh", *model(2, fault="kill"))
    message = tap(forgiving, expect=1).message
    assert message.startswith("the command succeeded, but left a step unfinished")
    assert "rank 1 was in step 3, after layers.1.mlp_norm (input)" in message


@torch
def test_a_fault_of_ours_ends_the_checking_and_not_the_program():
    source = """import torch
from lockstep.taps import recorder
model = torch.nn.LayerNorm(4)
model(torch.ones(4))
recorder.Recorder.write = lambda *_: {}["a secret"]
for _ in range(3):
    model(torch.ones(4))
print("went on")"""
    outcome = tap(script(source), expect=3)
    assert (outcome.report.verdict, outcome.out) == ("error", "went on\n")
    assert outcome.report.data["error"].startswith("the checking ended early: KeyError at")
    assert "secret" not in Path("run/result.json").read_text()


def test_the_users_own_start_up_hook_runs_and_a_process_without_pytorch_loads_nothing():
    Path("sitecustomize.py").write_text("greeting = 'hello'\n")
    source = """import sys, sitecustomize
print(sitecustomize.greeting, [name for name in sys.modules if "lockstep" in name])"""
    outcome = tap(script(source), expect=2, env={"PYTHONPATH": str(Path.cwd())})
    assert outcome.out == "hello []\n"
    assert "no Python process of it used PyTorch" in outcome.message


def test_the_plug_ins_do_nothing_outside_exec():
    source = """import sys, lockstep.engines as engines
engines.attach_to_vllm(), engines.attach_to_sglang()
print([name for name in sys.modules if name.startswith(("torch", "numpy", "lockstep.taps"))])"""
    assert run(*script(source)).out == "[]\n"


@torch
def test_an_engine_whose_hooks_have_moved_is_an_error():
    for name in ("distributed/parallel_state.py", "v1/worker/worker_base.py"):
        Path("vllm", name).parent.mkdir(parents=True)
        Path("vllm", name).write_text("class WorkerWrapperBase: ...\n")
    outcome = tap(script("import vllm.v1.worker.worker_base"), expect=3)
    assert "has no WorkerWrapperBase.init_device, where Lockstep attaches" in outcome.err
    assert outcome.report.verdict == "error"
