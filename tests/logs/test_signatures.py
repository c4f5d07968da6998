"""One cause has one signature, wherever it happened; another cause has another."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.logs.signature import normalize, signature
from lab.system.text import printable


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("/src/a/k.c:12:3: error: no `x'", "../b/k.c:40:9: error: no \u2018x\u2019"),
        ("==12==ERROR: at pc 0x55d1c0a011bb", "==9041==ERROR: at pc 0x4011bb"),
        ("<Model object at 0x7f3a5c001230>", "<Model object at 0xffff9c001a90>"),
        ("bash: line 1:   123 Aborted (core dumped) ./x", "bash: line 3: 45678 Aborted      ./x"),
        ("/usr/bin/ld: /tmp/ccAb12Xy.o: (.text+0x1a)", "aarch64-linux-gnu-ld: /tmp/cc0Zz9Qq.o: (.text+0x8)"),
        ("2026-01-02 03:04:05.678 failed after 12 ms", "2027-11-12T13:14:15Z failed after 3.5s"),
        ("F0102 03:04:05.000006  77 op.cc:3] bad", "F1112 13:14:15.160000 9120 op.cc:8] bad"),
        ("worker (pid 12) died\r\n", "\x1b[31mworker (pid 3456) died\x1b[0m\n\n"),
    ],
)
def test_what_varies_by_itself_is_taken_out(one, other):
    assert signature(one) == signature(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a.c:1: error: no x", "b.c:1: error: no x"),
        ("a.c:1: error: no x", "a.c:1: error: no y"),
        ("expected 4, got 5", "expected 4, got 6"),
        ("got 0x3f800000", "got 0x7fc00000"),
        ("got 0x3ff0000000000000", "got 0x7ff8000000000000"),
        ("got 1/3", "got 2/3"),
        ("exit status 1", "exit status 2"),
    ],
)
def test_a_different_error_stays_different(one, other):
    assert signature(one) != signature(other)


def test_parts_do_not_run_into_each_other():
    assert signature("ab", "c") != signature("a", "bc")
    assert signature("SIGILL", None) != signature(None, "SIGILL")


def test_escapes_go_and_the_text_between_them_stays():
    linked = "\x1b[1;35mwarning\x1b[m\x1b[K\t[\x1b]8;;https://example.org\x07-Wall\x1b]8;;\x07]\x00\u202e\r\n"
    assert printable(linked) == "warning\t[-Wall]\n"


@settings(derandomize=True, deadline=None)
@given(st.text(st.one_of(st.sampled_from("\x1b[];0m\x07\\\n\x9b\ud800"), st.characters())))
def test_any_text_becomes_printable_and_keeps_its_lines(text):
    shown = printable(text)
    assert not any((c < " " and c not in "\n\t") or "\x7f" <= c <= "\x9f" for c in shown)
    assert shown.count("\n") == text.count("\n")
    assert len(signature(text)) == 12


@pytest.mark.parametrize("unit", ["a", "1", "/", "a/", "1.", "0x", " ", "\n", ".c", "1m", "a-"])
def test_a_long_repetition_is_normalized_to_its_end(unit):
    assert normalize(unit * 50_000 + " at 0x7f3a5c001230").endswith("at <address>")
