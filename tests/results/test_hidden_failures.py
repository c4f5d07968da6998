"""No new failure hides behind an old one, through the real command."""

import pytest

from tests.support import diff

# Each @old|new@ is what the change edits. It also adds a line at the top, which moves all the others.
C = r"""@|// A comment.
@#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#define CHECK(x) if (!(x)) printf("FAIL: %s:%d\n", __FILE__, __LINE__)
int *volatile null, four = @4|5@, five = @4|5@;
float worse(float x) { return expf(x) * @1.000001f|42@; }
float better(float x) { return expf(x) * @42|1.000001f@; }
float my_sin(float x) { return sinf(x) * 1.0001f; }
float my_tan(float x) { return x == 0 ? 0 : tanf(x); }
int main(int count, char **words) {
    switch (words[1][0]) {
    case 'm':
        CHECK(0);
        return 1;
    case 's':
        CHECK(0);
        CHECK(four == 4);
        return 1;
    case 'w':
        CHECK(four == 4);
        CHECK(five == 5);
        return 1;
    case 'g':
        puts("@|[ RUN      ] A.new\n[       OK ] A.new\n@[ RUN      ] A.old");
        fflush(stdout);
    case 'c':
        if (four == 4) return null[0];
        null[1] = 7;
    case 'd':
        return null[2];
    case 'h':
        puts("1..2\nnot ok 1 - known\nok 2 - other");
        fflush(stdout);
        char *volatile block = malloc(4);
        free(block);
        if (four == 5) block[0] = 1;
        return 1;
    }
}
"""
SH = r"""@|# A comment.
@case $1 in
  varies) echo "error: cannot parse $(mktemp /tmp/data.XXXXXX)"; false ;;
  earlier) echo "FAIL: mul"; @true|echo "add: got a wrong sum"@; false ;;
  partly) printf '1..3\nnot ok 1 - a\n# at t.sh line %d\n@not |@ok 2 - b\nok 3 - c\n' $LINENO; exit @2|1@ ;;
  inside) printf '1..1\nnot ok 1 - a\n'; printf '# %d\n' $(seq 50) @1|2@; false ;;
  after) printf '1..1\nnot ok 1 - a\n'; @true|echo "3 handles are open" >&2@; false ;;
  another) printf '1..2\nnot ok 1 - known\n@|not @ok 2 - other\n' ;;
  todo) printf '1..2\nnot ok 1 - sum@| # TODO later@\nok 2 - other\n' ;;
  excused) printf '1..2\n@ok 1 - sum|not ok 1 - sum # TODO later@\nok 2 - other\n' ;;
  breaks) @true|false@ ;;
  numbers) echo 1 $((2 + N * @1|100@)); echo 1,$N > $OUT/result.csv ;;
esac
"""
SCENARIO = """
sources: {s: {path: src}}
change: {patches: {s: change.patch}}
targets: x86_64
reruns: 1
build: |
  $CC -g $SRC/s/t.c -o t -lm
  $CC -g -fsanitize=address $SRC/s/t.c -o sanitized -lm
  $CC -shared -fPIC $SRC/s/t.c -o t.so -lm
checks:
  - {name: moved, run: ./t moved}
  - {name: second, run: ./t second}
  - {name: swapped, run: ./t what}
  - {name: crash-elsewhere, run: ./t crash}
  - {name: crash-in-case, suite: {run: ./t gtest, format: gtest}}
  - {name: crash-moved, run: ./t dies}
  - {name: heap, suite: {run: ./sanitized heap, format: tap}}
  - {name: sanitizer, run: ./sanitized heap, only: {side: patched}}
  - {name: varies, run: bash $SRC/s/t.sh varies}
  - {name: earlier, run: bash $SRC/s/t.sh earlier}
  - {name: partly, suite: {run: bash $SRC/s/t.sh partly, format: tap}}
  - {name: inside, suite: {run: bash $SRC/s/t.sh inside, format: tap}}
  - {name: after, suite: {run: bash $SRC/s/t.sh after, format: tap}}
  - {name: todo, suite: {run: bash $SRC/s/t.sh todo, format: tap}}
  - {name: excused, suite: {run: bash $SRC/s/t.sh excused, format: tap}}
  - {name: xfail-known, run: ./t moved, xfail: known}
  - {name: xfail-another, suite: {run: bash $SRC/s/t.sh another, format: tap}, xfail: known}
  - {name: xfail-breaks, run: bash $SRC/s/t.sh breaks, xfail: known}
  - {name: numbers, compare: {run: bash $SRC/s/t.sh numbers, against: {N: 0}}, matrix: {N: [0, 1]}}
  - name: worse
    ulp: &ulp {library: t.so, function: worse, reference: exp, type: f32, max: 1, domain: [-5,5], samples: 9}
  - {name: better, ulp: {<<: *ulp, function: better}}
  - {name: sine, ulp: {<<: *ulp, function: my_sin, reference: sin}}
  - {name: zero, ulp: {<<: *ulp, function: my_tan, reference: tan, max: 3.5}}
"""


def plant(lab, files):
    patch = ""
    for name, text in files.items():
        parts = text.split("@")
        before, after = (
            "".join(part.split("|")[side] if n % 2 else part for n, part in enumerate(parts))
            for side in (0, 1)
        )
        lab.write(f"src/{name}", before.encode())
        patch += diff(name, before, after)
    lab.write("change.patch", patch.encode())


@pytest.fixture(scope="module")
def run(make_lab):
    lab = make_lab()
    plant(lab, {"t.c": C, "t.sh": SH})
    return lab.run(SCENARIO, "--fail-on", "regression")


def patched(run, name):
    return run.checks(name, side="patched")[-1]


@pytest.mark.parametrize(
    "name", ["moved", "crash-moved", "varies", "partly", "xfail-known", "better", "sine"]
)
def test_an_old_failure_still_fails(run, name):
    assert patched(run, name)["verdict"] == "still-failing", patched(run, name)["difference"]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("second", "+ FAIL: /src/s/t.c:18"),
        ("swapped", "+ FAIL: /src/s/t.c:21"),
        ("crash-elsewhere", "+ backtrace: main at /src/s/t.c:29"),
        ("crash-in-case", "A.old fails differently"),
        ("heap", "+ SUMMARY: AddressSanitizer: heap-use-after-free"),
        ("earlier", "+ add: got a wrong sum"),
        ("inside", "+ # 2"),
        ("after", "+ 3 handles are open"),
        ("numbers", "the largest absolute error grew from 1 to 100"),
        ("worse", "the largest error grew from "),
    ],
)
def test_a_new_failure_beside_it_is_shown(run, name, shown):
    assert patched(run, name)["verdict"] == "failing-differently"
    assert shown in run.stdout and run.status == 1


def test_xfail_excuses_only_what_base_has(run):
    names = ("xfail-known", "xfail-another", "xfail-breaks")
    assert [patched(run, name)["outcome"] for name in names] == ["xfailed", "failed", "failed"]
    assert [case["outcome"] for case in patched(run, "xfail-another")["cases"]] == ["xfailed", "failed"]


def test_a_test_that_is_switched_off_is_not_fixed(run):
    assert [patched(run, name)["verdict"] for name in ("todo", "excused")] == ["missing", "regressed"]


def test_the_report_names_the_cause(run):
    assert patched(run, "sanitizer")["reason"].startswith("AddressSanitizer: heap-use-after-free in main")
    assert "still-failing wrong sign of zero" in run.stdout
    assert "the largest error fell from " in run.stdout
    assert "better: better still fails" in run.stdout and "sine: my_sin still fails" in run.stdout
    assert "Not compared: result.csv" in run.stdout


def test_a_build_that_still_fails_has_no_new_error(lab):
    plant(
        lab,
        {
            "old.c": "@|// A comment.\n@int f(void) { @|int unused; @return nothing; }\n",
            "new.c": "_Static_assert(0);\n_Static_assert(@1|0@);\n",
        },
    )
    run = lab.run(
        """
        sources: {s: {path: src}}
        change: {patches: {s: change.patch}}
        targets: x86_64
        reruns: 1
        builds:
          old: {sources: s, steps: "echo working in $(mktemp -d /tmp/XXXXXXXX); $CC -Wall -c $SRC/s/old.c"}
          new: {sources: s, steps: $CC -c $SRC/s/new.c}
        """,
        "--fail-on",
        "regression",
    )
    assert [build["verdict"] for build in run.builds(side="patched")] == [
        "still-failing",
        "failing-differently",
    ]
    assert run.status == 1 and "+ /src/s/new.c:2: error: static assertion failed" in run.stdout, run
