"""Planted faults, jitter and soaks."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import BOTH_BACKENDS, BUILD, NATIVE, PYTHON, SMALL, failure_of, finding, run

import lockstep

RACES = {"flag-before-payload", "slot-reuse", "late-reset"}
# After these the ranks are out of step, so which row stalls, and when, depends on timing.
LOOSE = {"epoch-wrap", "frozen-epoch", "skip-round", "absent-peer", "lost-message"}
CAUSES = {
    "filter-order": "top-p was applied to the whole row, not after min-p and top-k",
    "filter-ignored": "min-p was left out",
    "shared-noise": "used the same noise",
    "recover-from-p": "drawn from p, not from the residual",
    "soft-q": "the draft was the argmax",
    "greedy-verify": "treated as greedy",
    "rounded-q": "a softmax in bf16",
    "block-residual": "without its weight",
    "place-for-id": "a column of a shard",
    "one-uniform": "one uniform number",
    "bonus-unfiltered": "the temperature and the filters were left out, for the bonus token",
}


def table_of(outcome):
    rows = (line.split() for line in outcome.out.replace("let through", "let-through").splitlines())
    return {row[0]: row[1:] for row in rows if len(row) == 6}


def replays_alike(name, check):
    def essence(folder):
        findings = json.loads((folder / "result.json").read_bytes())["findings"]
        if name in LOOSE:
            return [one["round"] for one in findings if one["check"] == check]
        fields = ["check", "round", "rank", "row", "position", "tensor"]
        fields += [] if name == "unretired-block" else ["expected", "actual"]  # It counts blocks.
        return [findings[0].get(key) for key in fields]

    trial = Path("run/trials", name)
    run(NATIVE, "replay", trial, "--backend=host", "--out", trial / "again", expect=1)
    return essence(trial / "again") == essence(trial)


@BOTH_BACKENDS
def test_every_fault_is_caught_and_its_bundle_replays_on_the_host(backend):
    outcome = run(NATIVE, "selftest", "--backend", backend, "--out=run")
    print(outcome.out)
    faults = {"host": 41, "cuda": 43}[backend]
    assert f"{faults} of {faults} faults caught" in outcome.out
    table = table_of(outcome)
    loud = table.pop("hidden-sync"), table.pop("escaped-work")  # Those can't replay on the host.
    if backend == "cuda":
        assert loud == (["caught", "quiet", "1", "3", "3"], ["caught", "quiet", "1", "-", "0"])
    else:
        assert [row[0] for row in loud] == ["skipped", "skipped"]
    assert table["stale-cache"] == ["caught", "oracle", "1", "3", "3"]
    for name, words in CAUSES.items():
        result = json.loads(Path("run/trials", name, "result.json").read_bytes())
        assert words in result["lossless"]["cause"], name
    (rounded,) = json.loads(Path("run/trials/rounded-q/result.json").read_bytes())["findings"]
    assert "in total variation; likely cause: the draft was drawn" in rounded["message"]
    checks = {
        name: row[1]
        for name, row in table.items()
        if row[0] == "caught" and name not in {*RACES, "rounded-q"}  # The last takes long.
    }
    with ThreadPoolExecutor(min(os.cpu_count(), 6)) as pool:
        alike = dict(zip(checks, pool.map(replays_alike, checks, checks.values()), strict=True))
    assert alike == dict.fromkeys(checks, True)


def test_a_fault_that_is_missed_fails_the_selftest():
    """With a support of one, no seed changes a token."""
    drafter = ("--drafter=drafters:Exact", "--batch=2", "--depth=2", "--vocab=100")
    outcome = run(*PYTHON, "selftest", *drafter, "--timeout=6", "--out=run", expect=1)
    assert table_of(outcome)["seed-skew"][0] == "MISSED"
    assert [(one.case, one.check) for one in outcome.report.findings] == [("seed-skew", "equal")]


def test_a_control_that_fails_ends_the_selftest():
    drafter = ("--drafter", BUILD / "lib/libhost_drafter.so", "--drafter-option=bug=no-offset")
    outcome = run(NATIVE, "selftest", *drafter, "--vocab=600", "--out=run", expect=1)
    assert [one.case for one in outcome.report.findings] == ["healthy"]


def test_a_promise_decides_what_gets_through():
    selftest = ("selftest", "--vocab=600", "--timeout=6", "--drafter")
    assert "4 of 4 faults caught" in run(NATIVE, *selftest, BUILD / "lib/libhost_drafter.so").out
    agree = run(*PYTHON, *selftest, "drafters:CounterPerShape", "--out=run")
    assert table_of(agree)["skip-round"][0] == "caught"
    assert "stale-logits (the promise 'agree' lets it through)" in agree.report.data["not_checked"]


@BOTH_BACKENDS
def test_the_selectors_faults_also_show_on_the_gathering_link(backend):
    link = {"host": "mpi", "cuda": "nccl"}[backend]
    for fault, check in (("tie-own-shard", "equal"), ("lost-message", "sticky")):
        report = failure_of(None, backend=backend, link=link, inject=f"{fault}:round=2", vocab=600)
        assert finding(report, check).round == 2


def test_a_fault_that_can_not_be_planted_is_refused():
    check = (NATIVE, "check", "--backend=host", "--vocab=600", "--inject")
    assert "be on rank 0" in run(*check, "no-shard-offset:rank=0", expect=2).message
    assert "padding columns" in run(*check, "padded-vocab", "--workload=flat", expect=2).message
    assert "the peer link" in run(*check, "slot-reuse", "--link=mpi", expect=2).message
    assert "batch of 2" in run(*check, "shape-mismatch", "--batch=1", expect=2).message
    drafter = ("--drafter", BUILD / "lib/libhost_drafter.so")
    assert "the built-in selector" in run(*check, "slot-reuse", *drafter, expect=2).message


@BOTH_BACKENDS
def test_a_jittered_soak_shares_its_time_and_passes(backend):
    settings = {**SMALL, "workload": ["switching", "ties"], "markov_rank": 8, "backend": backend}
    report = lockstep.check(duration=2, jitter=True, out="run", **settings)
    for case in report.data["cases"]:
        assert case["rounds_checked"] == case["rounds"] * len(case["variants"]) > 24
    assert not Path("run/baseline.txt").exists()
