"""`lockstep diff` on files that the real libraries have written."""

import pickle
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import NATIVE, PYTHON, capped, finding, run

DIFF = (NATIVE, "diff", "--out=run")


def message_of(left, right):
    np.save("a.npy", left)
    np.save("b.npy", right)
    return finding(run(*DIFF, "a.npy", "b.npy", expect=1).report, "equal").message


def write_steps(count, change=lambda rank, step, tensors: None, name="step_{}.npz"):
    for rank in range(2):
        Path(f"rank{rank}").mkdir()
        for step in range(count):
            tensors = {
                "q": np.full((2, 3), step, np.float32),
                "epoch": np.array([step]),
                "error": np.zeros(2, int),
            }
            change(rank, step, tensors)
            np.savez(f"rank{rank}/{name.format(step, rank)}", **tensors)
    return (*DIFF, "rank0", "rank1")


def test_every_dtype_reads_the_same_in_any_byte_order_axis_order_and_packing():
    values = np.arange(24).reshape(2, 3, 4)
    plain = {kind: values.astype(kind) for kind in "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split()}  # noqa: SIM905
    plain |= {kind: (values * (1 + 2j)).astype(kind) for kind in ("c8", "c16")}
    turned = {
        kind: np.asfortranarray(one.astype(one.dtype.newbyteorder(">")))
        for kind, one in plain.items()
    }
    for tensors in (plain, turned):
        tensors |= {
            "bf16": values.astype(ml_dtypes.bfloat16),
            "scalar": np.array(7),
            "empty": np.zeros((0, 3)),
        }
    np.savez("plain.npz", **plain)
    np.savez("turned.npz", **turned)
    np.savez_compressed("packed.npz", **turned)
    for other in ("turned.npz", "packed.npz"):
        assert run(*DIFF, "plain.npz", other).report.rounds_checked == 1
    turned["c16"][1, 0, 2] += 1j
    np.savez_compressed("packed.npz", **turned)
    assert (
        "c16[1, 0, 2, 1] is 28 on rank 0 and 29"
        in run(*DIFF, "plain.npz", "packed.npz", expect=1).out
    )


def test_a_finding_has_the_index_both_values_the_count_and_the_ulps():
    left = np.ones((4, 5), np.float32)
    right = left.copy()
    right.view(np.int32)[2, 1] += 1
    right.view(np.int32)[3, 0] -= 7
    assert message_of(left, right) == (
        "array[2, 1] is 1 on rank 0 and 1.0000001 on rank 1; "
        "2 of 20 elements differ, by 1 ULP there, by 7 ULPs at most"
    )
    tiny = np.array([1], np.uint16).view(ml_dtypes.bfloat16)
    assert message_of(tiny, -tiny).endswith("by 2 ULPs there")
    assert message_of(np.array([-(2**63)]), np.array([2**63 - 1])).endswith(f"by {2**64 - 1} there")


def test_it_says_when_only_nan_payloads_or_signed_zeros_differ():
    nans = np.array([0x7FC00000, 0x7FC00001], np.uint32).view(np.float32)
    assert message_of(nans[:1], nans[1:]).endswith("only in NaN payloads")
    assert message_of(np.zeros(2), -np.zeros(2)).endswith("only in signed zeros")
    assert message_of(nans[:1], np.zeros(1, np.float32)).endswith("with NaN on one side")
    assert "F64 [2] on rank 0 and F64 [3]" in message_of(np.zeros(2), np.zeros(3))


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


def test_usual_names_have_roles_and_options_outrank_them():
    def change(rank, step, tensors):
        tensors["epoch"][0] = min(step, 4)
        tensors["error"][1] = step == 6
        tensors["hidden"] = np.array([rank])

    diff = (*write_steps(8, change), "--role=hidden=ignore")
    assert finding(run(*diff, expect=1).report, "advance").round == 5
    assert finding(run(*diff, "--role=epoch=match", expect=1).report, "error").round == 6
    lenient = (*diff, "--role=epoch=match", "--role=error=match")
    assert run(*lenient).report.rounds_checked == 8
    assert "neither side has" in run(*lenient, "--role=hiden=ignore", expect=2).message


def test_a_missing_step_or_tensor_is_named():
    diff = write_steps(6, lambda rank, step, tensors: (rank, step) == (0, 4) and tensors.pop("q"))
    Path("rank1/step_2.npz").unlink()
    Path("rank1/final.npz").touch()
    outcome = run(*diff, expect=1)
    assert [(one.round, one.message) for one in outcome.report.findings] == [
        (2, "step 2 is missing on rank 1"),
        (4, "the tensor 'q' is missing on rank 0"),
    ]
    assert "rank1/final.npz (its name has no step)" in outcome.report.data["not_checked"]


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
        np.savez(
            f"r{rank}/{step}/layer{layer}/state.npz", error=np.array([(step, layer) == (2, 1)])
        )
    found = finding(run(*DIFF, "r0", "r1", expect=1).report, "error")
    assert (found.round, found.tensor) == (2, "layer1/state/error")


def test_it_refuses_to_guess_a_step_or_to_harm_a_file():
    diff = write_steps(2, name="{0}_{0}.npz")
    assert "not clear which number" in run(*diff, expect=2).message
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


def test_files_larger_than_its_memory_are_streamed():
    size = 1 << 29
    np.savez_compressed("a.npz", array=np.zeros(size, np.uint8))
    np.lib.format.open_memmap("b.npy", "w+", np.uint8, (size,))[-1] = 1
    outcome = run(*capped(size // 8 >> 20), *DIFF, "a.npz", "b.npy", expect=1)
    assert f"array[{size - 1}] is 0 on rank 0 and 1" in outcome.out


def test_bad_files_are_refused_and_never_crash():
    np.save("objects.npy", np.array([{}]))
    np.savez_compressed("good.npz", x=np.arange(40).reshape(5, 8).T)
    whole = Path("good.npz").read_bytes()
    Path("cut.npz").write_bytes(whole[:-30])
    Path("empty").mkdir()
    Path("void").mkdir()
    for operands, words in (
        (("objects.npy", "good.npz"), "not one of plain numbers"),
        (("cut.npz", "good.npz"), "cut.npz: the archive is cut short"),
        (("gone.npz", "good.npz"), "no file or folder gone.npz"),
        (("empty", "good.npz"), "two files, or two folders"),
        (("empty", "void"), "no numbered steps"),
        (("good.npz",), "both ranks' dumps"),
    ):
        assert words in run(*DIFF, *operands, expect=2).message
    statuses = set()
    for at in range(len(whole)):
        Path("bad.npz").write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        done = subprocess.run(
            [NATIVE, "diff", "bad.npz", "good.npz"], capture_output=True, timeout=20
        )
        statuses.add(done.returncode)
    assert {0, 2} <= statuses <= {0, 1, 2}


class Trap:
    def __reduce__(self):
        return (open, ("sprung", "w"))


@pytest.mark.torch
def test_torch_files_go_through_the_python_package_as_weights_only():
    import torch

    base = torch.arange(12.0).reshape(3, 4)
    torch.save({"layers": [{"w": base.T.bfloat16()}], "step": 3, "note": "text"}, "a.pt")
    saved = {"layers": [{"w": (base.T + (base.T == 6)).bfloat16()}], "step": 3}
    torch.save(saved, "b.pt")
    torch.save(saved, "old.pt", _use_new_zipfile_serialization=False)
    torch.save({"x": Trap()}, "trap.pt")
    torch.save(torch.randn(2, 64), "logits.pt")
    assert (
        "layers.0.w[2, 1] is 6 on rank 0 and 7"
        in run(*PYTHON, "diff", "a.pt", "b.pt", expect=1).out
    )
    try:
        torch.load("old.pt", weights_only=True)
    except pickle.UnpicklingError:
        assert "only its zip format" in run(*PYTHON, "diff", "b.pt", "old.pt", expect=2).message
    else:
        assert "PASS" in run(*PYTHON, "diff", "b.pt", "old.pt").out
    assert "that pip installs" in run(*DIFF, "a.pt", "b.pt", expect=2).message
    assert "running its code" in run(*PYTHON, "diff", "a.pt", "trap.pt", expect=2).message
    assert not Path("sprung").exists()
    assert "PASS" in run(*PYTHON, "check", "--backend=host", "--input=logits.pt").out
