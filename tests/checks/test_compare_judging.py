"""What `compare` makes of two cells' outputs. Judging only reads files, so these need no sandbox."""

import io
import tempfile
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.checks.compare import Compare, Output
from lab.results.exit import Exit


def output(folder, written, **more):
    """Text is standard output; a mapping is the files in $OUT."""
    folder.mkdir()
    (folder / "stdout").write_text(written if isinstance(written, str) else "", newline="")
    files = {} if isinstance(written, str) else written
    for name, content in files.items():
        if isinstance(content, dict):
            np.savez_compressed(folder / name, **content)
        elif isinstance(content, bytes):
            (folder / name).write_bytes(content)
        elif name.endswith(".npy"):
            np.save(folder / name, content)
        else:
            content.tofile(folder / name)
    paths = {name: folder / name for name in files}
    return Output(exit=Exit(status=0), stdout=folder / "stdout", files=paths, **more)


def kind(**options):
    return Compare.model_validate({"run": "true", "against": {"target": "x86_64"}, **options})


def compare(ours, theirs, **options):
    with tempfile.TemporaryDirectory() as folder:
        return kind(**options).judge(output(Path(folder, "a"), ours), output(Path(folder, "b"), theirs))


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("x = 1.50, y = -nan\n", "x = 1.5, y = nan"),
        ("\ufeff[ 1.  -2.5]\r\n\r\n3\r\n", "[1. -2.5]\n3\n"),
        ("0x1.8p+1 1e3 1.0D+00 inf", "3 1000 1 Infinity"),
    ],
)
def test_spelling_and_spacing_make_no_difference(ours, theirs):
    assert compare(ours, theirs).outcome == "passed"


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("-0.0", "0.0"), ("9007199254740993", "9007199254740992"), ("0xfffffffffffffff1", "0xfffffffffffffff2")],
)
def test_without_a_tolerance_every_digit_counts(ours, theirs):
    found = compare(ours, theirs)
    assert (found.outcome, found.metrics["differing"]) == ("failed", 1)


ONES = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("ours", "theirs", "reason"),
    [
        ("1 nan", "1 2", "NaN against a number: stdout line 1, number 2 is nan, and 2 in the reference"),
        ("inf", "1e308", "infinity against another value"),
        ("loss 1", "gain 1", "different text: stdout line 1 has `loss` where the reference has `gain`"),
        ("avx2 1", "avx512 1", "different text"),
        ("1 2\n3 4", "1 2 3\n4", "different shapes"),
        ("1 2", "1 2 3", "different shapes"),
        ("", "1", "no output"),
        ("\n", "", "no output"),
        (
            {"a.npy": ONES},
            {"a.npy": ONES.T},
            "different shapes: a.npy is (2, 3), and (3, 2) in the reference",
        ),
        ({"a.npy": ONES}, {"a.npy": ONES.astype(float)}, "different types"),
        ({"a.npy": ONES}, {"b.npy": ONES}, "different files"),
        ({"a.npz": {"x": ONES}}, {"a.npz": {"x": ONES, "y": ONES}}, "different arrays"),
        ({"a.npz": {}}, {"a.npz": {}}, "no output"),
        ({"a.f32": b""}, {"a.f32": b""}, "no output"),
        ({"a.f32": b"12345"}, {"a.f32": b"12345"}, "unreadable output"),
        ({"a.npy": saved(ONES)[:-1]}, {"a.npy": ONES}, "unreadable output: a.npy is cut short"),
        ({"a.npy": b"junk"}, {"a.npy": ONES}, "unreadable output"),
        ({"a.npz": b"junk"}, {"a.npz": {"x": ONES}}, "unreadable output"),
        ({"a.npy": np.array([{}])}, {"a.npy": np.array([{}])}, "unreadable output"),
    ],
)
def test_no_tolerance_excuses_these(ours, theirs, reason):
    found = compare(ours, theirs, atol=1e308, ulp=1e300)
    assert found.outcome == "failed"
    assert found.reason.startswith(reason)


def test_tolerances():
    assert compare("100.001", "100", rtol=2e-5).outcome == "passed"
    assert compare("100.003", "100", rtol=2e-5).outcome == "failed"
    assert compare("1e-9", "0", rtol=0.1).outcome == "failed"
    assert compare("1e-9", "0", rtol=0.1, atol=1e-8).outcome == "passed"
    assert compare("1.00000024", "1", ulp=2, dtype="float32").outcome == "passed"
    assert compare("1.00000036", "1", ulp=2, dtype="float32").outcome == "failed"
    assert compare("1e300", "2e300", ulp=2, dtype="float32").outcome == "failed"


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_it_says_how_large_the_error_is_and_where(dtype):
    theirs = np.full((300, 1000), 2, dtype)
    ours = theirs.copy()
    ours.view(f"u{ours.itemsize}")[[0, 299], [1, 998]] += np.array([1, 3], "u1")
    found = compare({"a.npz": {"w": ours}}, {"a.npz": {"w": theirs}}, ulp=2)
    step = 2 * float(ml_dtypes.finfo(dtype).eps)
    assert found.outcome == "failed"
    assert found.metrics == {
        "elements": 300_000,
        "differing": 2,
        "beyond_tolerance": 1,
        "max_abs": 3 * step,
        "max_rel": 1.5 * step,
        "max_ulp": 3,
    } | {f"max_{measure}_at": "a.npz:w[299, 998]" for measure in ("abs", "rel", "ulp")}
    assert compare({"a.npy": ours}, {"a.npy": theirs}, ulp=3).outcome == "passed"


def test_byte_order_and_memory_order_make_no_difference(tmp_path):
    values = np.arange(24.0).reshape(2, 3, 4) * (1 + 2j)
    other = np.asfortranarray(values).astype(">c16")
    assert compare({"a.npy": values}, {"a.npy": other}).outcome == "passed"
    other[1, 0, 2] += 1j
    for pair in [(values, other), (other, values)]:
        assert compare(*({"a.npy": array} for array in pair)).metrics["max_abs_at"] == "a.npy[1, 0, 2].imag"
    big = output(tmp_path / "big", {"a.f32": ONES.astype(">f4")}, big_endian=True)
    assert kind().judge(big, output(tmp_path / "little", {"a.f32": ONES})).outcome == "passed"


def test_large_integers_are_not_rounded():
    ours, theirs = np.array([2**62 + 1, -(2**63)]), np.array([2**62, 2**63 - 1])
    assert compare({"a.i64": ours[:1]}, {"a.i64": theirs[:1]}).metrics["max_abs"] == 1
    assert compare({"a.i64": ours}, {"a.i64": theirs}).metrics["max_abs"] == 2.0**64


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.floats(-1e30, 1e30), st.integers(1, 40))
def test_ulps_are_steps_of_nextafter(start, steps):
    end = start
    for _ in range(steps):
        end = float(np.nextafter(end, np.inf))
    assert compare(repr(end), start.hex(), atol=0).metrics["max_ulp"] == steps


def test_one_line_longer_than_the_read_buffer():
    numbers = [f"{n}.25" for n in range(60_000)]
    found = compare(", ".join([*numbers, "1"]), ",".join([*numbers, "2"]))
    assert (found.metrics["differing"], found.metrics["max_abs_at"]) == (1, "stdout line 1, number 60001")


def test_a_large_array_is_never_held_whole(tmp_path):
    sides = [output(tmp_path / side, {"a.f32": b""}) for side in "ab"]
    for side, last in zip(sides, (1, 2), strict=True):
        with side.files["a.f32"].open("wb") as file:
            file.seek(400_000_000)
            file.write(np.float32(last).tobytes())
    tracemalloc.start()
    found = kind().judge(*sides)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.metrics["max_abs_at"] == "a.f32[100000000]"
    assert peak < 20_000_000


def test_the_cause_is_free_of_figures():
    assert compare("1", "2").cause == compare("5 7", "5 9").cause != compare("nan", "2").cause


@pytest.mark.parametrize(
    ("ours", "theirs", "shown"),
    [
        ("1 -nan", "1 nan", "stdout line 1, number 2 is -nan, and nan"),
        (
            {"a.f32": np.float32([1, -np.nan])},
            {"a.f32": np.float32([1, np.nan])},
            "a.f32[1] is nan (0xffc00000), and nan (0x7fc00000)",
        ),
    ],
)
def test_another_nan_is_noted_and_fails_if_strict(ours, theirs, shown):
    lenient, strict = compare(ours, theirs), compare(ours, theirs, strict_nan=True, ulp=4)
    assert lenient.outcome == "passed" and any("`strict_nan: true`" in note for note in lenient.notes)
    assert strict.outcome == "failed" and strict.reason.startswith(f"different NaNs: {shown}")
    assert compare(theirs, theirs).notes == ()


def test_two_spellings_of_one_nan_are_equal_even_if_strict():
    assert compare("NaN", "nan", strict_nan=True).outcome == "passed"
