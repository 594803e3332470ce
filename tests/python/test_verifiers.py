"""`lockstep check --verifier`: users' accept steps, and the built-in one."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import BOTH_BACKENDS, BUILD, NATIVE, PYTHON, failure_of, finding, refusal_of, run

import lockstep

QUICK = {"workload": "accept", "bound": 0.05}


def failure_with(bug, **settings):
    return failure_of(
        None, verifier="verifiers:Buggy", options={"bug": bug}, **{**QUICK, **settings}
    )


def test_the_example_passes_the_default_check_and_states_its_bound():
    from numpy_verifier import Standard

    report = lockstep.check(Standard)
    assert report.ranks == 1
    assert {"valid", "support", "lossless", "accept-rate"} <= set(report.data["checks_run"])
    assert max(case["vocab_size"] for case in report.data["cases"]) == 262144
    assert 0.005 < report.data["lossless"]["bound"] <= 0.01
    assert "cause" not in report.data["lossless"]
    tokens = report.data["lossless"]["tokens"]
    assert re.search(
        rf"no tested event is off by more than 0.0\d+, in {tokens:,} tokens", report.text
    )
    assert re.search(r"the bound is .*0\.[01]\d* at 129,280; 0\.\d+ at 262,144\.", report.text)
    assert "accept-alike" in {case["workload"] for case in report.data["cases"]}


@BOTH_BACKENDS
@pytest.mark.parametrize(
    "options", [{"rule": "block", "draft": "own"}, {"draft": "argmax", "filters": "top-p,top-k"}]
)
def test_the_built_in_accept_step_passes_in_its_other_forms(backend, options):
    workloads = ["accept", "accept-f32", "accept-ties", "accept-masked", "accept-greedy"]
    settings = {"workload": workloads, "bound": 0.05, "ranks": 3, "jitter": True}
    report = lockstep.check(verifier="built-in", options=options, backend=backend, **settings)
    assert "equal" in report.data["checks_run"]


def test_a_library_passes():
    check = (NATIVE, "check", "--workload=accept,accept-masked", "--bound=0.03")
    printed = run(*check, "--verifier", BUILD / "lib/libhost_verifier.so").out
    assert "takes argmax drafts, filters none, F32 logits" in printed
    assert "top-p (the verifier has none)" in printed


@pytest.mark.torch
@BOTH_BACKENDS
def test_pytorch_gets_logits_of_both_types(backend):
    settings = {"backend": backend, "bound": 0.03, "workload": ["accept", "accept-f32"]}
    lockstep.check(verifier="torch_verifiers:TargetOnly", **settings)


def test_a_request_moves_on_by_what_it_emitted():
    lockstep.check(verifier="verifiers:Requests", **QUICK)


def test_a_verifier_may_take_only_its_shard():
    lockstep.check(verifier="verifiers:Sharded", ranks=3, split="1:100", **QUICK)


def test_the_order_of_the_filters_is_the_declared_one():
    report = failure_of(None, verifier="verifiers:OtherOrder", **QUICK | {"bound": 0.01})
    cause = "top-p was applied after min-p and top-k, not to the whole row"
    assert report.data["lossless"]["cause"] == cause
    assert finding(report, "lossless").message.endswith(cause)


@pytest.mark.parametrize("bug", ["a_little_cold", "lenient"])
def test_a_bias_that_is_no_known_fault_has_a_size_and_no_cause(bug):
    report = failure_with(bug, bound=0.01)
    assert re.search(
        r"not follow p, by about 0.0\d+: with p laid", finding(report, "lossless").message
    )
    assert "cause" not in report.data["lossless"]


@pytest.mark.parametrize(
    ("bug", "check", "settings"),
    [
        ("settings_of_row_zero", "support", {}),
        ("no_last_column", "support", {"workload": "accept-vocabs", "bound": 1, "rounds": 8}),
        ("logits_of_position_zero", "support", {"vocab": 65536, "batch": 16}),
        ("top_k_up_to_32", "lossless", {"bound": 0.01}),
        ("top_k_up_to_4096", "lossless", {"workload": "accept-top-k", "bound": 1, "rounds": 16}),
        ("same_noise_every_round", "lossless", {}),
        ("own_noise_on_each_rank", "equal", {"ranks": 2}),
        ("writes_nothing", "valid", {}),
        ("hangs", "deadline", {"timeout": 2}),
    ],
)
def test_a_fault_is_found_by_its_check(bug, check, settings):
    assert finding(failure_with(bug, **settings), check)


@pytest.mark.parametrize(
    "bug",
    ["one_uniform_for_all_rows", "one_residual_noise_for_all_rows", "noise_of_the_position_alone"],
)
def test_noise_that_requests_share_shows_in_samples_of_one_prompt(bug):
    report = failure_with(bug, workload="accept-alike", bound=1, rounds=128)
    assert "different requests share their noise" in finding(report, "lossless").message


def test_a_bias_of_wide_rows_alone_fails_the_default_check():
    report = failure_of(None, verifier="verifiers:Buggy", options={"bug": "lenient_in_wide_rows"})
    assert finding(report, "lossless").case == "accept-wide-b32-d2"


@pytest.mark.gpu
def test_a_gpu_gives_a_real_vocabulary_a_close_bound():
    cases = lockstep.check(verifier="built-in", backend="cuda").data["cases"]
    (wide,) = (case for case in cases if case["workload"] == "accept-wide")
    assert (wide["vocab_size"], wide["rounds"]) == (129280, 256)
    assert wide["lossless"]["bound"] < 0.04


def test_the_tokens_that_are_left_after_a_refusal_are_not_accused():
    report = failure_of(None, verifier="verifiers:LazyDrafts", workload="accept", drain_every=256)
    assert [one.check for one in report.findings] == ["valid"]


def test_the_stated_bound_is_that_of_the_case_with_every_setting():
    data = lockstep.check(verifier="built-in", vocab=256, bound=0.1).data
    by_workload = {case["workload"]: case.get("lossless") for case in data["cases"]}
    assert by_workload["accept-alike"]["tokens"] > by_workload["accept"]["tokens"]
    assert data["lossless"] == by_workload["accept"] | {"case": "accept-b64-d4"}


def test_the_block_rule_passes():
    lockstep.check(verifier="verifiers:BlockRule", workload="accept", bound=0.02)


def test_an_exception_is_no_pass():
    report = failure_with("raises")
    assert report.verdict == "error"
    assert re.search(
        "the verifier's enqueue failed.*out of cheese", report.data["error"], re.DOTALL
    )


def test_a_failure_replays_and_a_mended_verifier_does_not_show_it():
    bug = ("--verifier=numpy_verifier:Standard", "--verifier-option=bug=recover-from-p")
    check = (*PYTHON, "check", *bug, "--workload=accept-plain", "--out=run", "--junit=run.xml")
    assert "replay run/bundle --verifier numpy_verifier:Standard" in run(*check, expect=1).out
    assert "drawn from p, not from the residual" in Path("run.xml").read_text()
    assert "add --verifier" in run(*PYTHON, "replay", "run", expect=2).message
    assert (
        "It showed in 1 of 1 try" in run(*PYTHON, "replay", "run", bug[0], "--shrink", expect=1).out
    )
    run(*PYTHON, "replay", "run", bug[0], "--verifier-option=bug=none", "--tries=1")
    run(NATIVE, "report", "run")
    assert "not from the residual" in Path("run/report.html").read_text()


def test_a_file_of_logits_is_a_pool_of_rows():
    logits = np.random.default_rng(0).exponential(1.5, (3, 4, 320)).astype(np.float32)
    logits[..., 300:] = np.nan
    np.savez("logits.npz", logits=logits, vocab_size=300)
    check = (NATIVE, "check", "--verifier=built-in", "--input=logits.npz", "--bound=0.05")
    assert "vocab     300" in run(*check, "--batch=16").out
    run(*check, "--inject=soft-q", "--out=run", expect=1)
    Path("logits.npz").unlink()
    assert "the draft was the argmax" in run(NATIVE, "replay", "run", expect=1).out

    np.savez("logits.npz", logits=logits)
    assert "in row 0, column 300 scores NaN" in run(*check, expect=2).message
    np.savez("logits.npz", logits=logits[0, 0, :300])
    assert "has one row" in run(*check, expect=2).message


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"verifier": "built-in", "rounds": 3}, "0.01 needs about 180,000; raise --rounds"),
        ({"verifier": "verifiers:OnlySmallBatches"}, "which was to give the bound"),
        ({"verifier": "numpy_drafter:TopK"}, "it is a drafter, for `lockstep check --drafter`"),
        ({"verifier": "built-in", "workload": "model"}, "model is not for a verifier"),
        ({"verifier": "built-in", "options": {"filters": "top-q"}}, "there is no filter 'top-q'"),
        ({"verifier": "built-in", "inject": "seed-skew"}, "seed-skew needs a drafter"),
        ({"verifier": "numpy_verifier:Standard", "inject": "soft-q"}, "the built-in accept step"),
        ({"workload": "accept"}, "accept is not for a drafter"),
        ({"verifier": "built-in", "workload": "accept-greedy", "bound": 0.1}, "these are greedy"),
        ({"bound": 0.01}, "--bound needs a --verifier"),
    ],
)
def test_what_can_give_no_verdict_is_refused(settings, message):
    assert message in refusal_of(None, **settings)
