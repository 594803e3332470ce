"""The probe between real processes, and `lockstep exec` around them."""

import importlib.util
import sys
from pathlib import Path

import pytest
from support import HERE, MPIRUN, NATIVE, PYTHON, finding, run

import lockstep

ENGINE = (sys.executable, HERE / "engines.py")
EXEC = (NATIVE, "exec", "--out=run")
DESERTED = "deadline rank 1 did not answer the probe within 0.3 s"


def test_exec_judges_an_engine_that_never_verifies():
    report = run(*EXEC, "--junit=j.xml", "--", *ENGINE, "unverified", "well").report
    assert (report.verdict, report.rounds_checked) == ("pass", 10)
    assert 'name="decode"' in Path("j.xml").read_text()
    assert (
        finding(run(*EXEC, "--", *ENGINE, "unverified", "badly", expect=1).report, "equal").round
        == 6
    )


def test_exec_keeps_up_with_an_engine_that_outruns_its_ring():
    assert run(*EXEC, "--", *ENGINE, "long", "unverified").report.rounds_checked == 300
    assert run(*EXEC, "--", *ENGINE, "long", "verified").report.rounds_checked == 30_000


def test_exec_ends_a_hang_and_finds_the_divergence_before_it():
    report = run(*EXEC, "--timeout=2", "--", *ENGINE, "unverified", "hang", expect=1).report
    assert finding(report, "equal").round == finding(report, "inputs").round == 6
    assert "rank 0 had finished 8 rounds, and rank 1 9" in finding(report, "deadline").message
    assert finding(lockstep.read_rings("run/rings"), "equal").round == 6
    here = Path.cwd()
    assert [
        link.parent.name for link in Path("/proc").glob("[0-9]*/cwd") if points_at(link, here)
    ] == [Path("/proc/self").resolve().name]


def points_at(link, folder):
    try:
        return link.readlink() == folder
    except OSError:
        return False


def test_rings_outlive_sigkill():
    run(*ENGINE, "unverified", "killed", expect=1, env={"LOCKSTEP_PROBE_DIR": "rings"})
    report = lockstep.read_rings("rings")
    assert "seed is 6 on rank 0 and 7 on rank 1" in finding(report, "inputs").message


def test_exec_without_a_probe_is_no_pass_and_no_failure():
    outcome = run(*PYTHON, "exec", "--", "echo", "--out", "x")
    assert outcome.out == "--out x\n"
    assert "nothing was checked" in outcome.message
    assert not list(Path().iterdir())
    assert (
        "--require equal is not met"
        in run(*EXEC, "--require=equal", "--", "true", expect=3).message
    )


def test_exec_reports_a_command_that_fails_hangs_or_is_missing():
    assert run(*EXEC, "--", "sh", "-c", "exit 7", expect=1).message == "sh exited with status 7\n"
    assert "cannot start nope" in run(*EXEC, "--", "nope", expect=2).message
    assert "after two dashes" in run(*EXEC, "true", expect=2).message
    report = run(*EXEC, "--prepare-timeout=0.3", "--", "sleep", "600", expect=1).report
    assert "made no probe" in finding(report, "deadline").message


def test_a_probe_that_is_off_never_loads_the_driver():
    run(*ENGINE, "switched_off", env={"LOCKSTEP_PROBE": "off"})


@pytest.mark.torch
def test_torch_distributed_carries_the_check_and_has_a_time_limit():
    assert DESERTED in run(*ENGINE, "over_torch").out


@pytest.mark.skipif(not importlib.util.find_spec("mpi4py"), reason="mpi4py is not installed")
def test_mpi4py_carries_the_check_and_has_a_time_limit():
    assert DESERTED in run(*MPIRUN, *ENGINE, "over_mpi4py").out


@pytest.mark.gpu
@pytest.mark.torch
@pytest.mark.parametrize("way", ["well", "bug", "killed"])
def test_exec_runs_nccl_and_a_captured_probe_on_one_gpu(way):
    outcome = run(
        *EXEC, "--require=cuda", "--", *ENGINE, "in_a_graph", way, expect=int(way != "well")
    )
    report = outcome.report
    assert report.rounds_checked == 1001
    assert report.data["mps"] == (len({gpu["uuid"] for gpu in report.data["gpus"]}) == 1)
    assert [(one.round, one.row) for one in report.findings] == ([(700, 2)] if way == "bug" else [])
    assert ("PASS: 1001 rounds checked in 1 context" in outcome.out) == (way == "well")
