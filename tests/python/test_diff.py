"""`lockstep diff` pairs files into steps, and gives their tensors roles."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from diffs import DIFF, diff_contents, diff_files, write_files, write_steps
from support import HERE, NATIVE, finding, run

import lockstep

NAMES = [
    "{}",
    "step{}_rank{}",
    "tp2-round_{:04}-layer3",
    "dump_{}_tp{}_pp0",
    "{}_gpu{}_fp32",
    "{}_rank0{}",
]


@pytest.mark.parametrize("name", NAMES, ids=map(str, range(len(NAMES))))
def test_step_10_comes_after_step_9(name):
    def change(rank, step, tensors):
        tensors["q"][1, 2] += rank * (step >= 9)

    found = finding(run(*write_steps(12, change, name + ".npz"), expect=1).report, "equal")
    assert (found.round, found.tensor, found.expected, found.actual) == (9, "q", 9, 10)


def test_our_own_flags_have_roles_and_options_outrank_them():
    def change(rank, step, tensors):
        tensors["epoch"][0] = min(step, 4)
        tensors["error"][1] = step == 6
        tensors["hidden"] = np.array([rank])

    diff = (*write_steps(8, change), "--role=hidden=ignore")
    assert finding(run(*diff, expect=1).report, "advance").round == 5
    assert finding(run(*diff, "--role=epoch=match", expect=1).report, "error").round == 6
    lenient = (*diff, "--role=epoch=match", "--role=error=match")
    assert run(*lenient).report.rounds_checked == 8
    assert "no rank has" in run(*lenient, "--role=hiden=ignore", expect=2).message


def test_a_missing_step_or_tensor_is_named():
    diff = write_steps(6, lambda rank, step, tensors: (rank, step) == (0, 4) and tensors.pop("q"))
    Path("rank1/step_2.npz").unlink()
    outcome = run(*diff, expect=1)
    assert [(one.round, one.message) for one in outcome.report.findings] == [
        (2, "step 2 is missing on rank 1"),
        (4, "the tensor 'q' is missing on rank 0"),
    ]
    np.savez("rank0/step_4.npz", **np.load("rank1/step_4.npz"))
    shutil.copy("rank0/step_2.npz", "rank1")
    Path("rank1/final.npz").touch()
    (found,) = run(*diff, expect=1).report.findings
    assert (found.round, found.message) == (None, "the file 'final.npz' is missing on rank 0")


def test_a_step_may_be_several_files_or_a_folder():
    for step in range(3):
        Path(f"b/{step}").mkdir(parents=True)
        Path("a").mkdir(exist_ok=True)
        for name in ("tokens", "ids"):
            np.save(f"a/{name}_{step}.npy", [step])
            np.save(f"b/{step}/{name}.npy", [step + ((name, step) == ("ids", 2))])
    found = finding(run(*DIFF, "a", "b", expect=1).report, "equal")
    assert (found.round, found.tensor) == (2, "ids")


def test_tensors_keep_their_roles_in_nested_files_of_a_step():
    for rank, step, layer in np.ndindex(2, 3, 2):
        Path(f"r{rank}/{step}/layer{layer}").mkdir(parents=True)
        flags = {"error": [(step, layer) == (2, 1)], "sticky": [0], "done": [0]}
        np.savez(f"r{rank}/{step}/layer{layer}/state.npz", **flags)
    found = finding(run(*DIFF, "r0", "r1", expect=1).report, "error")
    assert (found.round, found.tensor) == (2, "layer1/state/error")


def test_it_refuses_to_harm_a_file():
    diff = write_steps(2, name="{0}_{0}.npz")
    assert "nothing could differ" in run(*DIFF, "rank0", "./rank0", expect=2).message
    before = Path("rank0/0_0.npz").read_bytes()
    assert "would overwrite" in run(*diff, "--junit=rank0/0_0.npz", expect=2).message
    assert Path("rank0/0_0.npz").read_bytes() == before
    Path("trials").mkdir()
    assert "in the way" in run(*diff, "--out=.", expect=2).message
    Path("rank0").rename("run/rings")
    assert "aside before it is read" in run(*DIFF, "run/rings", "rank1", expect=2).message
    Path("other/bundle").mkdir(parents=True)
    Path("other/bundle/bundle.json").touch()
    inside = (NATIVE, "check", "--input=other/bundle/bundle.json", "--out=other")
    assert "aside before it is read" in run(*inside, expect=2).message
    assert Path("other/bundle/bundle.json").exists()


def test_saved_outputs_are_stacked_steps():
    check = (NATIVE, "check", "--backend=host", "--workload=ties", "--vocab=100", "--rounds=9")
    run(*check, "--save=a.safetensors")
    run(*check, "--save=b.safetensors", "--inject=draw-off-q:round=6", expect=1)
    report = run(*DIFF, "a.safetensors", "b.safetensors", "--stacked", expect=1).report
    assert (finding(report, "equal").round, finding(report, "equal").tensor) == (6, "tokens")


def test_every_file_of_a_folder_is_compared():
    step = {"step_0.npz": {"q": [0]}}
    for name in ("step_1.ckpt", "STEP_1.NPZ", "final.npz", ".hidden", "sub/last", "2_2.npz"):
        diff_files(step | {name: {"q": [1]}}, step | {name: {"q": [1]}}, expect=0)
        told = diff_files(step | {name: {"q": [1]}}, step | {name: {"q": [2]}}, expect=1)
        assert "q[0] is 1 on rank 0 and 2" in told
        assert "is missing on rank 1" in diff_files(step | {name: {"q": [1]}}, step, expect=1)
    both = {"1.npz": {"q": [1]}, "1.pt": {"q": [2]}}
    diff_files(both, both, expect=0)
    diff_files(both, both | {"1.pt": {"q": [1]}}, expect=1)


def test_dumps_beside_rings_are_compared():
    rings = HERE.parent / "samples/rings-1"
    left, right = ({ring.name: ring.read_bytes()} for ring in sorted(rings.iterdir()))
    diff_files(left, right, expect=1)
    for rank, folder in enumerate(("r0", "r1")):
        decode = lockstep.Probe(rank, folder=folder).watch("decode", match={"x": np.zeros(1)})
        decode.record({"x": np.ones(1)})
    left, right = ({ring.name: ring.read_bytes()} for ring in sorted(Path().glob("r?/*.ring")))
    diff_files(left, right, expect=0)
    one, two = {"1.npz": {"q": [1]}}, {"1.npz": {"q": [2]}}
    assert "in 2 cases" in diff_files(left | one, right | one, expect=0)
    assert "q[0] is 1 on rank 0 and 2" in diff_files(left | one, right | two, expect=1)
    assert "a/1.npz is no ring" in diff_files(left | one, right, expect=2)
    write_files("a", right)
    assert "a/1.npz is no ring" in run(*DIFF, "a", expect=2).message
    run(*DIFF, "a", "--role=1.npz=ignore")
    Path("a/1.npz").unlink()
    Path("void").mkdir()
    assert "no file or folder gone" in run(*DIFF, "a", "gone", expect=2).message
    assert "void has no files" in run(*DIFF, "a", "void", expect=2).message


def test_a_run_that_compared_nothing_is_no_pass():
    for nothing in ({"q": np.zeros((0, 3))}, {"q": np.zeros(0), "note": "text"}, {}, b""):
        assert "no tensor to compare" in diff_contents(nothing, nothing, expect=2)
    one = {"epoch": [1]}
    assert "no tensor to compare" in diff_contents(one, one, "--role=*=ignore", expect=2)
    assert "in no two steps" in diff_contents(one, one, "--role=epoch=advance", expect=2)
    for link in (Path.symlink_to, Path.hardlink_to):
        Path("b/1.bin").unlink()
        link(Path("b/1.bin"), Path("a/1.bin").absolute())
        assert "are one file" in run(*DIFF, "a", "b", expect=2).message
    diff_contents(one, one, expect=0)
    for side in "ab":
        Path(side, "2.bin").symlink_to("gone")
    assert "cannot read a/2.bin" in run(*DIFF, "a", "b", expect=2).message


def test_a_name_alone_does_not_fail_equal_dumps():
    for left, right in (
        ("{t}_cuda0_{s}", "{t}_cuda1_{s}"),
        ("cuda:0/{t}_step{s}", "cuda:1/{t}_step{s}"),
        ("{t}_{s}_4711", "{t}_{s}_815"),
        ("4711/{s}/{t}", "4712/{s}/{t}"),
        ("{t}{s}_4711", "{t}{s}_4712"),
        ("worker0_{t}_{s}", "worker1_{t}_{s}"),
        ("{t}_step_{s}_17000{s}1", "{t}_step_{s}_17000{s}2"),
        ("{t}_{s}_{s}", "{t}_{s}_{s}"),
    ):
        for steps in (1, 3):
            names = [{"t": t, "s": s} for s in range(steps) for t in ("ids", "tokens")]
            sides = [
                {f"{name.format(**parts)}.npy": [at] for at, parts in enumerate(names)}
                for name in (left, right)
            ]
            diff_files(*sides, expect=0)
            sides[1][max(sides[1])] = [-1]
            assert "and -1 on rank 1" in diff_files(*sides, expect=1)
    for left, right in (("dump_4711", "dump_4712"), ("out_0", "out_1"), ("ref_1", "new_1")):
        diff_files({f"{left}.npy": [1]}, {f"{right}.npy": [1]}, expect=0)
    diff_files({"tokens_1.npy": [1]}, {"1.npz": {"ids": [1]}}, expect=0)


def test_other_steps_are_not_taken_for_other_names():
    for left, right in (
        (["step_3"], ["step_4"]),
        (["3"], ["4"]),
        (["q_1", "q_2"], ["q_3", "q_4"]),
        (["q_1", "q_2", "ids_1"], ["q_1", "q_2", "ids_2"]),
        (["1/layer0", "1/layer1"], ["1/layer0", "1/layer2"]),
    ):
        sides = ({f"{name}.npy": [0] for name in names} for names in (left, right))
        assert "is missing on rank" in diff_files(*sides, expect=1)


@pytest.mark.parametrize("name", ["{}/tokens.npy", "{}_tokens.npy", "{}.npy", "step_{}_1.npy"])
def test_a_bare_process_id_is_no_step(name):
    diff_files({name.format(4711): [1]}, {name.format(4712): [1]}, expect=0)
    assert "is 1 on rank 0 and 2" in diff_files(
        {name.format(4711): [1]}, {name.format(4712): [2]}, expect=1
    )


def test_an_equal_log_does_not_vouch_for_dumps_that_hold_nothing():
    for dump, options in ((b"", ()), ({}, ()), ({"q": [1]}, ("--role=q=ignore",))):
        files = {"run.log": b"done", "1.npz": dump}
        assert "no tensor to compare" in diff_files(files, files, *options, expect=2)


def test_a_bundles_flags_have_their_roles_without_the_others():
    files = {"round_5.npz": {"tokens": [1], "error": [1]}}
    diff_files(files, files, expect=0)
    Path("bundle.json").touch()
    assert "error[0] is 1" in diff_files(files, files, expect=1)


def test_an_engines_own_done_epoch_error_and_stall_need_only_match():
    saved = {"done": [True], "epoch": 3, "error": [0.5], "stall": [1], "batch.done": [1]}
    files = {"1.npz": saved, "2.npz": saved}
    diff_files(files, files, expect=0)
    assert "stall[0]" in diff_files(files, files | {"2.npz": saved | {"stall": [2]}}, expect=1)
    ours = {name: saved | {"sticky": [0]} for name in files}
    assert "done[0] is 1 on both ranks" in diff_files(ours, ours, expect=1)


def test_what_has_no_axis_of_steps_is_compared_once():
    saved = {"q": np.ones((3, 2)), "seed": 1, "note": "text", "empty": np.zeros((2, 0))}
    np.savez("a.npz", **saved)
    np.savez("b.npz", **saved)
    assert run(*DIFF, "a.npz", "b.npz", "--stacked").report.rounds_checked == 3
    for name, value in (("seed", 2), ("note", "other"), ("empty", np.zeros((5, 0)))):
        np.savez("b.npz", **saved | {name: value})
        report = run(*DIFF, "a.npz", "b.npz", "--stacked", expect=1).report
        assert finding(report, "equal").tensor == name


def test_its_own_reports_are_no_part_of_a_dump(monkeypatch):
    write_steps(2)
    monkeypatch.chdir("rank0")
    for _ in range(2):
        run(NATIVE, "diff", ".", "../rank1", "--junit=junit.xml")
