"""`lockstep diff` reads every format and type, and says how two tensors differ."""

import json
import subprocess
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from diffs import DIFF, diff_contents, diff_files, message_of, safetensors, write_files
from support import NATIVE, capped, finding, run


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


def test_files_larger_than_its_memory_are_streamed():
    size = 1 << 29
    np.savez_compressed("a.npz", array=np.zeros(size, np.uint8))
    np.lib.format.open_memmap("b.npy", "w+", np.uint8, (size,))[-1] = 1
    outcome = run(*capped(size // 8 >> 20), *DIFF, "a.npz", "b.npy", expect=1)
    assert f"array[{size - 1}] is 0 on rank 0 and 1" in outcome.out


def test_bad_files_are_refused_and_never_crash():
    np.savez_compressed("good.npz", x=np.arange(40).reshape(5, 8).T)
    whole = Path("good.npz").read_bytes()
    Path("cut.npz").write_bytes(whole[:-30])
    Path("empty").mkdir()
    Path("void").mkdir()
    for operands, words in (
        (("cut.npz", "good.npz"), "cut.npz: the archive is cut short"),
        (("gone.npz", "good.npz"), "no file or folder gone.npz"),
        (("empty", "good.npz"), "only files, or only folders"),
        (("empty", "void"), "empty has no files"),
        (("good.npz",), "two ranks or more"),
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


def test_type_and_shape_are_part_of_equality():
    byte = np.array([0x38], np.uint8)
    for left, right, words in (
        (("F8_E4M3", [1], byte), ("F8_E5M2", [1], byte), "F8_E4M3 [1] on rank 0 and F8_E5M2 [1]"),
        (("F8_E8M0", [1], byte), ("U8", [1], byte), "F8_E8M0 [1] on rank 0 and U8 [1]"),
        (("F4", [2, 4], bytes(4)), ("F4", [4, 2], bytes(4)), "F4 [2, 4] on rank 0 and F4 [4, 2]"),
        (("F6_E2M3", [4], bytes(3)), ("F6_E3M2", [4], bytes(3)), "F6_E2M3 [4] on rank 0 and F6_E3"),
        (("NEW", [1, 4], bytes(3)), ("NEW", [4, 1], bytes(3)), "NEW [1, 4] on rank 0 and NEW [4,"),
        (("C64", [1], bytes(8)), ("F32", [1, 2], bytes(8)), "C64 [1] on rank 0 and F32 [1, 2]"),
    ):
        assert words in diff_contents(safetensors(*left), safetensors(*right), expect=1)
        diff_contents(safetensors(*left), safetensors(*left), expect=0)
    for left, right in (
        (byte.view(ml_dtypes.float8_e4m3fn), byte.view(ml_dtypes.float8_e5m2)),
        (byte.view(ml_dtypes.float8_e4m3fn), byte),
        (np.zeros(1, np.complex64), np.zeros((1, 2), np.float32)),
        (np.zeros(1, "M8[s]"), np.zeros(1, "M8[ms]")),
        (np.zeros(1, [("a", "i4")]), np.zeros(1, [("shape", "i4")])),
        (np.zeros((2, 1), np.longdouble), np.zeros((1, 2), np.longdouble)),
        (np.array(None), np.array(0)),
    ):
        assert " on rank 0 and " in diff_contents(left, right, expect=1)
        diff_contents(left, left, expect=0)
    diff_contents(np.zeros(1, np.complex64), safetensors("C64", [1], bytes(8)), expect=0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("F8_E4M3", "float8_e4m3fn"),
        ("F8_E5M2", "float8_e5m2"),
        ("F8_E4M3FNUZ", "float8_e4m3fnuz"),
        ("F8_E5M2FNUZ", "float8_e5m2fnuz"),
        ("F8_E8M0", "float8_e8m0fnu"),
        ("F4", "float4_e2m1fn"),
    ],
    ids=str.lower,
)
def test_every_small_float_is_shown_as_its_value(ours, theirs):
    codes = np.arange(16 if ours == "F4" else 256, dtype=np.uint8)
    shape = [2 if ours == "F4" else 1]
    header = {
        str(code): {"dtype": ours, "shape": shape, "data_offsets": [code, code + 1]}
        for code in codes.tolist()
    }
    text = json.dumps(header).encode()
    start = len(text).to_bytes(8, "little") + text
    diff_contents(start + codes.tobytes(), start + (codes ^ 1).tobytes(), expect=1)
    findings = json.loads(Path("run/result.json").read_text())["findings"]
    shown = {int(one["tensor"]): str(one["expected"]).partition("(")[0] for one in findings}
    values = np.array([shown[code] for code in codes.tolist()], np.float32)
    np.testing.assert_array_equal(values, codes.view(getattr(ml_dtypes, theirs)).astype("f4"))


def test_packed_floats_keep_their_order_across_steps():
    write_files(".", {"a": safetensors("F4", [2, 3], b"\x21\x43\x65")})
    write_files(".", {"b": safetensors("F4", [2, 3], b"\x21\xc3\x65")})
    assert "x[1, 0] is 2 on rank 0 and -2 on rank 1" in run(*DIFF, "a", "b", expect=1).out
    found = finding(run(*DIFF, "a", "b", "--stacked", expect=1).report, "equal")
    assert (found.round, found.row, found.expected, found.actual) == (1, 0, 2, -2)
    assert found.message.endswith("by 8 ULPs there")


def test_members_that_are_no_numbers_are_compared_and_named():
    saved = {"q": [1.0], "note": "é", "none": None, "words": [["a", "bc"], ["d", ""]]}
    turned = {"words": np.asfortranarray(saved["words"]).astype(">U2")}
    told = diff_contents(saved, saved | turned, expect=0)
    assert "compared as bytes, not as numbers: 'none', 'note', 'words'" in told
    assert "q[0] is 1 on rank 0 and 2" in diff_contents(saved, saved | {"q": [2.0]}, expect=1)
    told = diff_contents(saved, saved | {"note": "ab"}, expect=1)
    assert """'note' is "\\u{e9}" on rank 0 and "ab" on rank 1""" in told
    assert "\x1b" not in diff_contents(np.array(b"\xff\x1b"), np.array(b"\xfe\x1b"), expect=1)
    other = saved | {"none": {"rank": 1}}
    assert "--role 'none=ignore'" in diff_contents(saved, other, expect=2)
    assert "'none' (left out)" in diff_contents(saved, other, "--role=none=ignore", expect=0)
    diff_contents(saved, other | {"q": [2.0]}, expect=1)


def test_metadata_and_other_members_of_an_archive_are_compared():
    def with_metadata(**metadata):
        return safetensors("U8", [1], b"a", **metadata)

    diff_contents(with_metadata(format="pt"), with_metadata(format="np"), expect=0)
    assert "__metadata__.seed" in diff_contents(
        with_metadata(seed="1"), with_metadata(seed="2"), expect=1
    )
    long = "x" * (3 << 20)
    diff_contents(with_metadata(text=f"a{long}"), with_metadata(text=f"b{long}"), expect=1)
    for side in "ab":
        np.savez(side, q=[1])
        with zipfile.ZipFile(f"{side}.npz", "a") as archive:
            archive.writestr("more.json", side)
    assert "'more.json' is a file" in run(*DIFF, "a.npz", "b.npz", expect=2).message


def test_every_record_of_a_handle_is_compared():
    for first, second, changed in (([1], [2], [3]), ({"q": [1]}, {"q": [2]}, {"q": [3]})):
        diff_contents((first, second), (first, second), expect=0)
        assert "record2/" in diff_contents((first, second), (first, changed), expect=1)
        assert "record2/" not in diff_contents((first, second), (changed, second), expect=1)
        assert "is missing on rank 1" in diff_contents((first, second), first, expect=1)
        assert "not compared" in diff_contents((first, b"tail"), (first, b"other"), expect=2)


def test_bytes_that_are_the_same_need_no_reader():
    files = {"step_1.npz": {"q": [1]}, "step_1.raw": b"raw", "logs/run.txt": b"rank 0"}
    assert "'logs/run.txt', 'step_1.raw'" in diff_files(files, files, expect=0)
    assert "PASS" in run(*DIFF, "a/step_1.raw", "b/step_1.raw").out
    assert "step_1.raw=ignore" in diff_files(files, files | {"step_1.raw": b"war"}, expect=2)
    assert "cut short" in diff_files(files, files | {"step_1.npz": b"PK\3\4"}, expect=2)
    other = files | {"logs/run.txt": b"rank 1", ".DS_Store": b"Finder"}
    assert "logs/run.txt=ignore" in diff_files(files, other, expect=2)
    assert "'logs/run.txt' (left out)" in diff_files(files, other, "--role=*.txt=ignore", expect=0)
    diff_files(files, other | {"step_1.npz": {"q": [2]}}, expect=1)
    diff_files({"x.bin": b"1", "y.bin": b"2"}, {"x.bin": b"2", "y.bin": b"1"}, expect=2)
