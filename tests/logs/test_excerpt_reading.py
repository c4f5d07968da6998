"""Excerpts and warnings from logs of awkward shapes. test_excerpts.py has the logs of real broken builds."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.logs.excerpt import MAX_CHARACTERS, excerpt_of, find_excerpt
from lab.logs.excerpt_rules import QEMU, RULES
from lab.logs.log_blocks import BLOCK, blocks
from lab.logs.warnings import MAX_WARNINGS, MORE, compiler_warnings, new_warnings
from lab.system.text import printable

ERROR = b"k.c:3:1: error: expected ';'"
WORDS = sorted({word for rule in RULES for word in rule.words})


@pytest.fixture
def log(tmp_path):
    def write(*parts):
        (tmp_path / "log").write_bytes(b"".join(parts))
        return tmp_path / "log"

    return write


def test_bazel_shows_the_compiler_error_under_the_target_that_failed():
    found = find_excerpt(Path(__file__).parents[1] / "data/excerpts/bazel.txt")
    assert found.headline == "shape.h:1:28: error: 'dimensions' was not declared in this scope"
    assert found.text.startswith("ERROR: /src/kernels/BUILD:1:11: Compiling k5.cc failed")


@pytest.mark.parametrize("distance", [-40, -25, -10, 0, 1])
def test_an_error_across_the_edge_of_a_block_keeps_its_line_and_context(log, distance):
    count = (2 * BLOCK + distance) // 2 - 11
    found = find_excerpt(
        log(b".\n" * count, b"k.c: In function 'f':\n", ERROR, b"\n    3 | }\n", b".\n" * BLOCK)
    )
    assert found.line == count + 2
    assert found.text == f"k.c: In function 'f':\n{ERROR.decode()}\n    3 | }}"


@pytest.mark.parametrize("padding", range(4))
def test_no_word_is_missed_in_a_large_block(log, padding):
    with log(b"." * (BLOCK // 2 + padding), b"~".join(WORDS)).open("rb") as file:
        assert next(blocks(file)).holds([*WORDS, b"not there"]) == set(WORDS)


def test_an_error_is_found_inside_a_line_of_megabytes(log):
    found = find_excerpt(log(b"\xff" * (3 * BLOCK - 8005), b"free(): invalid pointer ", b"y" * BLOCK))
    assert found.line == 1
    assert "free(): invalid pointer" in found.text
    assert len(found.text) <= MAX_CHARACTERS


def test_reading_starts_at_the_failing_step_and_counts_lines_from_the_top(log):
    earlier = b"probe.c:1:1: error: only a probe\n"
    found = find_excerpt(log(earlier, b"ok\r\n", ERROR, b"\r\n"), len(earlier))
    assert (found.line, found.headline) == (3, ERROR.decode())
    assert "probe" not in found.text + found.cause


def test_the_labs_own_lines_and_quoted_code_are_never_the_error(log):
    found = find_excerpt(
        log(
            b"[lab] $ echo k.c:1:1: error: x; echo Segmentation fault\n",
            b'k.c:2:1: warning: unused\n    2 | puts("k.c:1: error: free(): invalid pointer");\n',
            b"3 rows are left over\n[lab] exit status 1\n",
        )
    )
    assert (found.line, found.headline, found.signal) == (None, None, None)
    assert found.text.endswith("3 rows are left over")


def test_an_empty_or_absent_log_has_an_empty_excerpt(log, tmp_path):
    assert (
        find_excerpt(log()).text
        == find_excerpt(tmp_path / "none").text
        == find_excerpt(log(b"x"), 9).text
        == ""
    )


@pytest.mark.parametrize(
    "line",
    [
        "qemu-aarch64: QEMU internal SIGSEGV {code=MAPERR, addr=0x20}",
        "qemu: unhandled CPU exception 0x10004 - aborting",
        "qemu-aarch64: ../../accel/tcg/user-exec.c:492: page_set_flags: Assertion `start < end' failed.",
        "ERROR:../../target/arm/tcg/translate-sve.c:80:do_op: code should not be reached",
    ],
)
def test_qemus_own_failure_is_told_apart(line):
    found = excerpt_of(f"working\n{line}\nmake: *** [Makefile:2: all] Error 1\n")
    assert (found.rule, found.headline) == (QEMU, line)


def test_a_programs_own_crash_under_qemu_is_not_the_labs_trouble():
    found = excerpt_of("step 1\nqemu: uncaught target signal 4 (Illegal instruction) - core dumped\n")
    assert (found.signal, found.rule, found.cause) == ("SIGILL", None, excerpt_of("step 1\n").cause)


PIECES = [
    *WORDS,
    ERROR,
    b"\n",
    b"\r",
    b"\x1b[31m",
    b"[lab] ",
    b"k.c:1:1",
    b": warning: ",
    b"Killed",
    b"x" * 3000,
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.one_of(st.sampled_from(PIECES), st.binary(max_size=8)), max_size=40), st.integers(0, 50))
def test_any_bytes_give_a_bounded_printable_excerpt(tmp_path_factory, pieces, start):
    path = tmp_path_factory.getbasetemp() / "fuzzed.log"
    path.write_bytes(data := b"".join(pieces))
    found = find_excerpt(path, start)
    assert printable(found.text) == found.text
    assert len(found.text) <= MAX_CHARACTERS
    assert found.line is None or 1 <= found.line <= data.count(b"\n") + 1
    assert all("\n" not in warning for warning in compiler_warnings(path))


def test_a_warning_that_only_moved_is_not_new_and_one_more_of_its_kind_is(log):
    base = compiler_warnings(log(b"k.c:3:5: warning: unused 'n'\n" * 2, b"Makefile:9: warning: overriding\n"))
    assert base == ("k.c:3:5: warning: unused 'n'",)
    assert new_warnings(base, ["k.c:30:5: warning: unused 'n'"]) == ()
    assert new_warnings(base, ["k.c:1:5: warning: unused 'n'", *base]) == ("k.c:1:5: warning: unused 'n'",)


def test_a_flood_of_warnings_is_cut_and_the_cut_makes_none_look_new(log):
    flood = [b"f%05d.c:1:1: warning: unused\n" % i for i in range(MAX_WARNINGS + 50)]
    base = compiler_warnings(log(*flood))
    assert (len(base), base[-1]) == (MAX_WARNINGS + 1, MORE)
    patched = compiler_warnings(log(b"a.c:1:1: warning: shadowed\n", *flood[100:]))
    assert new_warnings(base, patched) == ("a.c:1:1: warning: shadowed",)
