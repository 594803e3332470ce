"""Python drafters through `lockstep.check`, and with them the interface that libraries have."""

import json
from pathlib import Path

import drafters
import numpy as np
import pytest
from numpy_drafter import TopK
from support import PYTHON, SMALL, failure_of, finding, refusal_of, run

import lockstep


def test_any_two_rank_code_can_be_checked_by_roles():
    report = lockstep.check(drafters.Hidden, rounds=300, **SMALL)  # `step` wraps at 256.
    assert report.rounds_checked == 300
    assert {"equal", "advance", "error"} <= set(report.data["checks_run"])
    assert "oracle" not in report.data["checks_run"]
    with pytest.raises(lockstep.Unsupported, match="promises only that its ranks agree"):
        lockstep.check(drafters.Hidden, require="oracle", **SMALL)


def test_own_inputs_are_new_every_round_and_within_their_range():
    lockstep.check(drafters.Hidden, save="saved", **SMALL)
    data = Path("saved").read_bytes()
    size = int.from_bytes(data[:8], "little")
    header = json.loads(data[8 : 8 + size])

    def saved(name, dtype):
        first, end = header[name]["data_offsets"]
        return np.frombuffer(data[8 + size :][first:end], dtype).reshape(header[name]["shape"])

    joined = saved("joined", np.float32)
    assert len(np.unique(joined)) == joined.size == 24 * 30
    assert -1 <= joined.min() < -0.9 < 0.9 < joined.max() <= 1
    assert set(saved("counts", np.int16).flat) == set(range(-3, 4))
    assert (
        2 <= saved("halves", np.float16).min() < 2.1 < 7.9 < saved("halves", np.float16).max() < 8
    )


@pytest.mark.parametrize(
    ("bug", "check", "tensor"), [("stuck", "advance", "step"), ("unwritten", "equal", "joined")]
)
def test_roles_locate_a_bug(bug, check, tensor):
    found = finding(failure_of(drafters.Hidden, options={"bug": bug}, **SMALL), check)
    assert (found.round, found.tensor) == (9, tensor)
    assert ("rank 1 never wrote it" in found.message) == (bug == "unwritten")


def test_peer_buffers_and_watched_state_start_anew_after_the_warm_up():
    assert lockstep.check(drafters.PeerMemory, workload="switching", rounds=50).rounds_checked == 50


def test_a_digested_tensor_starts_anew_as_a_whole():
    assert lockstep.check(drafters.LargeState, **SMALL).verdict == "pass"


def test_a_drafter_knows_every_shard_and_reaches_every_rank():
    assert lockstep.check(drafters.GroupMemory, ranks=3, split="100:107", **SMALL).ranks == 3
    assert "too narrow" in refusal_of(drafters.GroupMemory, ranks=3, split="100:104", **SMALL)


def test_a_finding_names_the_odd_rank_of_a_group():
    (found,) = failure_of(drafters.OddOne, ranks=4, **SMALL).findings
    assert (found.rank, found.blame, found.camps) == (2, "differs", [[0, 1, 3], [2]])


def test_a_drafter_runs_only_in_groups_that_it_was_written_for():
    for ranks in (1, 3):
        message = refusal_of(drafters.Hidden, ranks=ranks, **SMALL)
        assert f"written for two ranks, not {ranks}" in message
        assert "lockstep.ANY_RANKS" in message
    assert "`group_sizes` do not have 2" in refusal_of(drafters.GroupMemory, **SMALL)
    Path("mine.py").write_text("from drafters import OddOne\nclass Mine(OddOne): group_sizes = 4")
    assert "`group_sizes` must be like" in refusal_of("mine:Mine")


@pytest.mark.parametrize(
    ("old", "new"), [("exchange", "exchange_all"), ("peer_buffer", "peer_buffers")]
)
def test_the_calls_for_two_ranks_name_their_successors_in_another_group(old, new):
    message = refusal_of(drafters.GroupMemory, ranks=3, options={"calls": old}, **SMALL)
    assert f"`{old}` is for two ranks, not 3; use `{new}`" in message


def test_each_shape_may_have_its_own_counter_and_a_tensor_that_never_changes_is_named():
    report = lockstep.check(drafters.Rebinds, options={"other": 1}, workload="switching", rounds=50)
    assert "any new value of rebound" in report.text


def test_gathers_of_different_sizes_say_so():
    assert (
        "all_gather has" in failure_of(drafters.Troubled, options={"trouble": "size"}, **SMALL).text
    )


def test_large_tensors_shorten_the_window():
    notes = lockstep.check(drafters.Bulky, rounds=7, **SMALL).data["notes"]
    assert any("drains every 5 rounds" in note for note in notes)


def test_exact_holds_for_another_support_with_a_bias_and_across_splits():
    settings = {"workload": ["uneven", "padding-rows", "ties"], "vocab": 600, "rounds": 12}
    assert "baseline" in lockstep.check(drafters.Exact, **settings).data["checks_run"]
    assert finding(failure_of(drafters.Exact, options={"bug": "no-bias"}, **settings), "oracle")
    assert "depend on their order" in refusal_of(drafters.Exact, markov_sums="ordered", **SMALL)


def test_what_is_not_supported_is_listed_and_a_junit_library_reads_it():
    junitparser = pytest.importorskip("junitparser")
    workloads = ["model", "greedy", "switching"]
    lockstep.check(
        drafters.Narrow, workload=workloads, vocab=600, rounds=20, junit="j.xml", out="run"
    )
    (suite,) = junitparser.JUnitXml.fromfile("j.xml")
    cases = {test.name: test for test in suite if test.classname == "lockstep.cases"}
    assert {name for name, test in cases.items() if test.is_passed} == {
        "model-b1-d4",
        "greedy-b2-d4",
        "switching",
    }
    assert cases["model-b4-d5"].result[0].message == "two rows at most"
    assert cases["switching/b3-d4"].is_skipped
    assert "| model-b4-d5 | skipped |" in Path("run/summary.md").read_text()


def test_a_baseline_gates_a_deterministic_drafter_only():
    lockstep.check(drafters.Hidden, out="first", **SMALL)
    lockstep.check(drafters.Hidden, baseline="first", **SMALL)
    assert "not comparable" in refusal_of(
        drafters.Hidden, baseline="first", options={"high": 9}, **SMALL
    )
    assert "promises to be deterministic" in refusal_of(TopK, baseline="first", **SMALL)
    lockstep.check(TopK, out="second", **SMALL)
    assert not Path("second/baseline.txt").exists()


REFUSALS = {
    "create": ["create failed on rank 1: Traceback", "drafters.py", "KeyError: 'no weights'"],
    "exit": ["SystemExit"],
    "shape": ["needs a tensor 'q' of floats [4, 5, 8]", "it is F32 [3]"],
    "strided": ["'logits' is not contiguous"],
    "buffer": ["the mpi link has no peer buffer"],
}


@pytest.mark.parametrize("trouble", REFUSALS)
def test_trouble_in_set_up_ends_both_ranks(trouble):
    message = refusal_of(drafters.Troubled, options={"trouble": trouble}, **SMALL)
    assert all(words in message for words in REFUSALS[trouble]), message


@pytest.mark.parametrize("trouble", ["round", "replace"])
def test_an_exception_in_a_round_ends_both_ranks_with_its_traceback(trouble):
    report = failure_of(drafters.Troubled, options={"trouble": trouble}, **SMALL)
    assert report.verdict == "error"
    assert "enqueue failed on rank 1 in round 5: Traceback" in report.text
    assert {"round": "ValueError: round six", "replace": "fixed address"}[trouble] in report.text


def test_a_hang_in_a_round_names_its_rank():
    found = finding(
        failure_of(drafters.Troubled, options={"trouble": "hang"}, timeout=2, **SMALL), "deadline"
    )
    assert (found.rank, found.round) == (1, 5)


def test_ranks_that_watch_different_tensors_fail_inputs():
    report = failure_of(drafters.Troubled, options={"trouble": "extra"}, **SMALL)
    assert "extra F64 [1]" in finding(report, "inputs").message


def test_a_drafter_that_could_not_fail_or_crashes_while_it_declines_is_refused():
    assert "nothing could fail" in refusal_of(drafters.Idle, **SMALL)
    assert "no_such_field" in refusal_of(drafters.Undecided, **SMALL)


def test_a_class_is_found_by_module_or_by_file_or_else_refused():
    Path("mine.py").write_text("from numpy_drafter import TopK\nclass Mine(TopK): pass")
    Path("broken.py").write_text("import lockstep\nimport absent_module")
    Path("eager.py").write_text("import lockstep\nlockstep.check()")
    for source in ("mine:Mine", "./mine.py:Mine"):
        drafter = lockstep.check(source, **SMALL).data["drafter"]
        assert (drafter["name"], drafter["versions"]["numpy"]) == ("Mine", np.__version__)
    assert "no module nope" in refusal_of("nope:Mine")
    assert "no class Other" in refusal_of("mine:Other")
    assert 'broken.py", line 2' in refusal_of("broken:Mine")
    assert "from a function" in refusal_of("eager:Mine")

    class Local(TopK):
        pass

    with pytest.raises(lockstep.Error, match="top of a file"):
        lockstep.check(Local)


def test_the_python_command_is_the_whole_program():
    assert run(*PYTHON, "--version").out.startswith("lockstep 0.")
    assert lockstep.check(**SMALL, backend="host").data["drafter"]["name"] == "built-in"
    assert "not an option" in refusal_of(None, colour="red")
