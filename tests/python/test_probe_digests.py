"""Large tensors of which a probe keeps only digests."""

import importlib

import numpy as np
import pytest
from probes import Group, assert_unchecked

import lockstep

COLUMNS = 20_001  # Five pieces of float32, the last of which ends within a word.
PLACES = pytest.mark.parametrize(
    ("library", "device"),
    [("numpy", "cpu"), pytest.param("torch", "cuda:0", marks=[pytest.mark.gpu, pytest.mark.torch])],
)


def run_rounds(library, device, role, fault, live_rows=3):
    """The verdict on three rounds of a pair. `fault` changes rank 1's logits in the second."""
    xp = importlib.import_module(library)
    probes, held = [lockstep.Probe(rank, device) for rank in range(2)], []
    for rank, probe in enumerate(probes):
        logits = xp.zeros((3, 2, COLUMNS), dtype=xp.float32, device=device)
        tokens = xp.zeros(3, device=device)
        live = xp.asarray([live_rows], dtype=xp.int32, device=device)
        roles = {"match": {"tokens": tokens}, "inputs": {}}
        roles[role]["logits"] = logits
        decode = probe.watch(
            "decode", **roles, digested=["logits"], by_row=["logits"], live_rows=live
        )
        for round in range(3):
            logits[...] = xp.arange(COLUMNS, device=device) + round
            tokens[...] = round
            if (rank, round) == (1, 1):
                fault(logits, tokens)
            decode.record()
        held.append((logits.sum().item(), logits, tokens))
    report = lockstep.verify_pair(*probes)
    for probe in probes:
        probe.close()
    return report


@PLACES
@pytest.mark.parametrize(("column", "piece"), [(0, 0), (4095, 0), (4096, 1), (COLUMNS - 1, 4)])
def test_one_changed_element_is_found_in_its_row_position_and_piece(library, device, column, piece):
    def fault(logits, _):
        logits[2, 1, column] += 0.25

    (found,) = run_rounds(library, device, "match", fault).findings
    assert (found.check, found.round, found.row, found.position) == ("equal", 1, 2, 1)
    assert found.message.startswith(f"digest(logits)[2, 1, {piece}] is ")


@PLACES
def test_padding_rows_may_differ(library, device):
    def fault(logits, _):
        logits[2] = -1

    assert run_rounds(library, device, "match", fault, live_rows=2).verdict == "pass"


@PLACES
def test_a_digested_input_explains_a_finding(library, device):
    def fault(logits, tokens):
        logits[0, 0, 7], logits[0, 0, 8] = logits[0, 0, 8].item(), logits[0, 0, 7].item()
        tokens[0] = 9

    report = run_rounds(library, device, "inputs", fault)
    assert "the inputs already differed: digest(logits)[0, 0, 0] is " in report.text


def test_digests_that_stand_still_are_no_pass():
    group, logits = Group(), np.ones((2, 4, COLUMNS))
    group.watch(match={"logits": logits}, digested=["logits"])()
    assert_unchecked(group.verify(), r"no round changed digest\(logits\)")


def test_a_record_may_bring_the_tensor_and_ring_files_hold_the_digests():
    with lockstep.Probe(0, folder="rings") as first, lockstep.Probe(1, folder="rings") as second:
        for rank, probe in enumerate((first, second)):
            decode = probe.watch("decode", match={"x": np.zeros(COLUMNS)}, digested=["x"])
            decode.record({"x": np.ones(COLUMNS)})
            decode.record({"x": np.full(COLUMNS, 2.0 + rank)})
    (found,) = lockstep.read_rings("rings").findings
    assert (found.round, found.tensor) == (1, "digest(x)")


@pytest.mark.parametrize("other", [np.zeros((4, 8000), np.int32), np.zeros((4, 8100), np.float32)])
def test_digests_do_not_hide_another_type_or_shape(other):
    with lockstep.Probe(0, folder="rings") as first, lockstep.Probe(1, folder="rings") as second:
        for probe, x in ((first, np.zeros((4, 8000), np.float32)), (second, other)):
            decode = probe.watch("decode", match={"x": x}, digested=["x"])
            for round in range(3):
                x.view(np.uint8)[:, :64] = round
                decode.record()
        reports = [lockstep.verify_pair(first, second)]
    for report in (*reports, lockstep.read_rings("rings")):
        assert report.verdict == "fail"
        assert "x is F32 [4, 8000]" in report.text


def test_what_needs_its_values_is_refused():
    tokens, flag = np.zeros((1, 1), np.int32), np.zeros(1)
    outputs = {"tokens": tokens, "ids": np.zeros((1, 1, 32), np.int32), "q": np.zeros((1, 1, 32))}
    inputs = {"logits": np.zeros((1, 1, 64)), "temperature": np.ones(1)}
    with lockstep.Probe(0) as probe:
        with pytest.raises(lockstep.Error, match="'error' can't be digested"):
            probe.watch("flags", zero={"error": flag}, digested=["error"])
        with pytest.raises(lockstep.Error, match=r"needs 'logits' .* and it is digested"):
            promise = lockstep.Promise("sampled")
            probe.watch(
                "oracle", match=outputs, inputs=inputs, digested=["logits"], promise=promise
            )
