"""`lockstep diff` on the dumps of more than two ranks."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from diffs import DIFF, write_files
from support import NATIVE, capped, finding, run

import lockstep

STEP = {"1.npz": {"q": [1]}}


def write_ranks(files_of, ranks=4, folder="rank{}"):
    """Returns the folders as a shell would list them."""
    folders = [folder.format(rank) for rank in range(ranks)]
    for rank, name in enumerate(folders):
        shutil.rmtree(name, ignore_errors=True)
        write_files(name, files_of(rank))
    return sorted(folders)


def stored():
    return json.loads(Path("run/result.json").read_text())


def only_finding(*operands):
    run(*DIFF, *operands, expect=1)
    (found,) = stored()["findings"]
    return found


def test_a_majority_names_the_odd_rank_in_one_finding():
    def files_of(rank):
        q = np.ones((4, 5), np.float32)
        q.view(np.int32)[2:, 1] += (1, 7) if rank == 5 else (0, 0)
        return {"8.npz": {"q": [0]}, "9.npz": {"q": q}}

    found = only_finding(*write_ranks(files_of, 8))
    assert found["message"] == (
        "rank 5 differs from the other 7: q[2, 1] is 1 on ranks 0 to 4, 6 and 7, and 1.0000001 on "
        "rank 5; 2 of 20 elements differ, by 1 ULP there, by 7 ULPs at most; rank 5 is rank5"
    )
    assert (found["rank"], found["blame"], found["round"], found["row"]) == (5, "differs", 9, 2)
    assert stored()["ranks"] == 8


@pytest.mark.parametrize("odd", [0, 2, 10, 15])
def test_a_glob_of_sixteen_is_taken_in_the_order_of_its_numbers(odd):
    def files_of(rank):
        return {f"rank{rank}_step1.npz": {"q": [rank == odd]}}

    found = only_finding(*write_ranks(files_of, 16, "tp16/rank{}_v2"))
    assert found["rank"] == odd
    assert found["message"].endswith(f"; rank {odd} is tp16/rank{odd}_v2")


def test_paths_with_other_numbers_keep_their_order_and_are_named():
    write_ranks(lambda rank: {"1.npz": {"q": [rank in (5, 10)]}}, 12)
    found = only_finding("rank10", "rank11", "rank2")
    assert found["message"].endswith("; rank 0 is rank10")
    found = only_finding("rank10", "rank11", "rank2", "rank5", "rank6")
    assert found["message"].startswith("ranks 0 and 3 differ from the other 3")
    assert found["message"].endswith("; rank 0 is rank10, rank 3 is rank5")
    assert only_finding("rank2", "rank5")["message"].endswith("; rank 0 is rank2, rank 1 is rank5")
    for rank in range(3):
        np.save(f"gpu{2 - rank}_rank{rank}_on{(rank + 1) % 3}.npy", [rank == 0])
    assert only_finding(*sorted(Path().glob("gpu*")))["rank"] == 0


def test_without_a_majority_the_camps_are_listed():
    found = only_finding(*write_ranks(lambda rank: {"1.npz": {"q": [(7, 9, 9, 7)[rank]]}}))
    assert found["message"] == (
        "the ranks have no majority: q[0] is 7 on ranks 0 and 3, and 9 on ranks 1 and 2; "
        "1 of 1 element differs, by 2 there"
    )
    assert (found.get("rank"), found["camps"]) == (None, [[0, 3], [1, 2]])


def test_it_says_when_the_majority_parts_in_a_later_element():
    found = only_finding(*write_ranks(lambda rank: {"1.npz": {"q": [rank == 3, 5 * (rank == 0)]}}))
    assert found["rank"] == 3
    assert "by 5 at most; in 1 of them the other 3 differ among themselves" in found["message"]


USUAL = {"1.npz": {"q": [1], "note": "a"}, "2.npz": {"q": [2]}, "final.npz": {"q": [3]}}
ODD = {
    "type": ({"2.npz": {"q": [2.0]}}, "and F64 [1] on rank"),
    "shape": ({"2.npz": {"q": [[2]]}}, "and I64 [1, 1] on rank"),
    "text": ({"1.npz": {"q": [1], "note": "b"}}, 'and "b" on rank'),
    "long-text": ({"1.npz": {"q": [1], "note": "b" * 300}}, '"a" on ranks'),
    "lost-tensor": ({"1.npz": {"q": [1]}}, "the tensor 'note' is present on ranks"),
    "more-tensor": ({"2.npz": {"q": [2], "x": [0]}}, "the tensor 'x' is missing on ranks"),
    "lost-step": ({"2.npz": None}, "step 2 is present on ranks"),
    "more-steps": ({"3.npz": [0], "4.npz": [0]}, "; 2 steps are not on every rank"),
    "lost-file": ({"final.npz": None}, "the file 'final.npz' is present on ranks"),
    "more-file": ({"core": b"x"}, "the file 'core' is missing on ranks"),
}


@pytest.mark.parametrize("kind", ODD)
def test_any_kind_of_difference_on_any_rank_is_one_finding(kind):
    change, words = ODD[kind]
    files = {name: content for name, content in (USUAL | change).items() if content is not None}
    for odd in range(4):
        found = only_finding(*write_ranks(lambda rank, odd=odd: files if rank == odd else USUAL))
        assert (found["rank"], found["blame"]) == (odd, "differs")
        assert found["message"].startswith(f"rank {odd} differs from the other 3: ")
        assert words in found["message"]


def test_ranks_that_stop_at_different_steps_are_one_finding():
    folders = write_ranks(lambda rank: {f"{step}.npy": [0] for step in range(2 + rank)})
    found = only_finding(*folders)
    assert (found["rank"], found["round"]) == (0, 2)


def test_stacked_files_and_their_lengths():
    files = [f"{name}.npy" for name in "abcd"]
    for name in files:
        np.save(name, np.zeros((3, 2)))
    assert run(*DIFF, *files, "--stacked").report.rounds_checked == 3
    for odd, step in (
        ([[0, 0], [0, 1.0], [0, 0]], 1),
        (np.zeros((2, 2)), 2),
        (np.zeros((4, 2)), 3),
    ):
        np.save("c.npy", odd)
        found = only_finding(*files, "--stacked")
        assert (found["rank"], found["round"]) == (2, step)
        assert found["message"].endswith("; rank 2 is c.npy")


def test_roles_hold_on_every_rank():
    def files_of(rank):
        return {
            f"{step}.npz": {"own": [rank], "bad": [(rank, step) == (3, 2)], "count": [min(step, 1)]}
            for step in range(3)
        }

    diff = (*write_ranks(files_of), "--role=own=ignore")
    found = only_finding(*diff, "--role=bad=zero")
    assert (found["check"], found["rank"], found["round"]) == ("error", 3, 2)
    found = only_finding(*diff, "--role=bad=ignore", "--role=count=advance")
    assert "from 1 to 1 on all 4 ranks" in found["message"]
    run(*DIFF, *diff, "--role=bad=ignore")


NAMES = [
    "rank{rank}_step{step}_{what}",
    "{what}_cuda{local}_{step}",
    "worker{local}_{what}_{step}",
    "{what}_{step}_47{rank:02}",
    "{what}_step_{step}_{rank}",
]


@pytest.mark.parametrize("name", NAMES, ids=map(str, range(len(NAMES))))
def test_a_name_alone_does_not_fail_equal_dumps(name):
    def files_of(rank, odd=None):
        return {
            name.format(rank=rank, local=rank % 8, step=step, what=what) + ".npy": [
                (rank, step, what) == odd
            ]
            for step in range(2)
            for what in ("ids", "tokens")
        }

    assert run(*DIFF, *write_ranks(files_of, 16)).report.rounds_checked == 2
    found = only_finding(*write_ranks(lambda rank: files_of(rank, (11, 1, "ids")), 16))
    assert (found["rank"], found["round"]) == (11, 1)


def test_a_number_that_most_ranks_share_is_no_process_id():
    folders = write_ranks(lambda rank: {f"1/layer{1 + (rank == 2)}.npy": [0], "1/q.npy": [0]})
    run(*DIFF, *folders, expect=1)
    assert {found["rank"] for found in stored()["findings"]} == {2}


def test_what_cannot_be_read_needs_the_same_bytes_on_every_rank():
    usual = STEP | {"1.raw": b"raw", "2.npz": {"x": None}}
    assert "as bytes" in run(*DIFF, *write_ranks(lambda rank: usual)).out
    for odd in range(4):
        for change in ({"1.raw": b"war"}, {"1.npz": b"PK\3\4"}, {"2.npz": {"x": {1: 2}}}):
            files = [usual | change if rank == odd else usual for rank in range(4)]
            message = run(*DIFF, *write_ranks(files.__getitem__), expect=2).message
            assert f"rank{odd}/{next(iter(change))}" in message
    folders = write_ranks(lambda rank: STEP if rank == 3 else STEP | {"1.raw": b"raw"})
    assert "on only 3 of the 4 ranks" in run(*DIFF, *folders, expect=2).message


def test_no_two_ranks_may_be_one():
    folders = write_ranks(lambda rank: STEP)
    files = [f"{folder}/1.npz" for folder in folders]
    assert "rank1 and ./rank1 are the same" in run(*DIFF, *folders, "./rank1", expect=2).message
    assert "only files, or only" in run(*DIFF, "rank0", files[1], "rank2", expect=2).message
    assert "no file or folder gone" in run(*DIFF, "rank0", "gone", "rank2", expect=2).message
    Path(files[2]).unlink()
    assert "rank2 has no files" in run(*DIFF, *folders, expect=2).message
    Path(files[2]).hardlink_to(files[1])
    assert "are one file" in run(*DIFF, *folders, expect=2).message
    assert "are the same" in run(*DIFF, *files, expect=2).message
    run(*DIFF, *write_ranks(lambda rank: STEP, 17), expect=2)


def test_sixteen_files_larger_than_its_memory_are_streamed():
    size = 1 << 25
    for rank in range(16):
        np.lib.format.open_memmap(f"{rank}.npy", "w+", np.uint8, (size,))[-1] = rank == 12
    outcome = run(*capped(64), *DIFF, *sorted(Path().glob("*.npy")), expect=1)
    assert f"rank 12 differs from the other 15: array[{size - 1}] is 0" in outcome.out


def test_a_bundles_flags_have_their_roles_on_every_rank():
    def files_of(rank):
        return {"round_5.npz": {"tokens": [1], "error": [rank == 10], "stall": [rank]}}

    folders = write_ranks(files_of, 12, "bundle/rank{}")
    Path("bundle/bundle.json").touch()
    found = only_finding(*folders)
    assert (found["check"], found["rank"], found["round"]) == ("error", 10, 5)


def test_it_reads_the_bundle_of_a_group():
    case = ("--backend=host", "--ranks=4", "--workload=ties", "--vocab=600", "--batch=2")
    first = run(NATIVE, "check", *case, "--inject=tie-own-shard", "--out=run", expect=1).report
    Path("run").rename("first")
    folders = sorted(Path("first/bundle").glob("rank*"))
    found = finding(run(*DIFF, *folders, expect=1).report, "equal")
    assert found.message.startswith(finding(first, "equal").message + "; ")
    assert (found.rank, stored()["ranks"]) == (finding(first, "equal").rank, 4)


def test_rings_in_a_folder_for_each_rank_with_dumps_beside_them():
    folders = write_ranks(lambda rank: STEP)
    for rank, folder in enumerate(folders):
        probe = lockstep.Probe(rank, ranks=4, folder=folder)
        probe.watch("decode", match={"x": np.zeros(1)}).record({"x": np.ones(1)})
    assert "in 2 cases" in run(*DIFF, *folders).out
    assert stored()["ranks"] == 4
    assert "rank 3 does not have" in only_finding(*folders[:3])["message"]
    assert "are the same" in run(*DIFF, *folders, "rank3", expect=2).message
    write_files("rank3", {"1.npz": {"q": [2]}})
    assert only_finding(*folders)["rank"] == 3
    Path("rank3/1.npz").unlink()
    assert "rank0/1.npz is no ring" in run(*DIFF, *folders, expect=2).message
