import re

import pytest

from tests.conftest import ROOT
from tests.projects.changes import write
from tests.support import commit_all

ARM = "aarch64/neoverse-n1"
DATA = ROOT / "tests/data/instruments/profile"
PROJECT = {name: (DATA / name).read_text() for name in ("add.c", "test_add.c", "Makefile")}
SCALAR = ("add.c", "sum[index] += more[index];", '{ sum[index] += more[index]; __asm__ volatile(""); }')


def edited(*edits):
    files = dict(PROJECT)
    for name, old, new in edits:
        assert old in files[name]
        files[name] = files[name].replace(old, new)
    return files


def run_change(lab, *edits, before=PROJECT, target=ARM):
    write(lab, before)
    commit_all(lab.folder / "p")
    write(lab, edited(*edits))
    done = lab.run("p", "--base", "main", "--target", target)
    assert done.status == 0, done
    return done


def changes(done):
    check = done.checks(side="patched")[-1]
    assert check["profile"], done
    return check["work_changes"]


@pytest.fixture(scope="module")
def fallback(make_lab):
    done = run_change(lab := make_lab(), SCALAR)
    done.lab = lab
    return done


def test_a_scalar_fallback_leads_the_report_and_fails_nothing(fallback):
    head, first = fallback.stdout.splitlines()[:2]
    assert head.endswith("PASSED, but:") and "It is not time." in fallback.stdout
    said = re.fullmatch(
        r"- `add_bytes` does (\d+) times the work on neoverse-n1, and no longer uses NEON\.", first
    )
    assert said and 10 <= int(said[1]) <= 20, fallback
    assert [one["test"] for one in changes(fallback)] == ["./test_add"]


def test_bisect_follows_the_work_to_its_hunk(lab):
    far = ("add.c", "    return state;", "    return state + 0;")
    done = run_change(lab, SCALAR, far)
    found = lab("bisect", done.folder, "--out", "bisection")
    patch = (lab.folder / "bisection/smallest.patch").read_text()
    assert (found.status, "__asm__" in patch, "+ 0" in patch) == (0, True, False), found


def test_bisect_follows_the_work_to_its_flag(lab):
    done = run_change(lab, ("Makefile", "-O3", "-O3 -fno-tree-vectorize -fno-plt -Wall"))
    found = lab("bisect", done.folder, "--over", "flags")
    assert (found.status, "tree-vectorize" in found.stdout.splitlines()[1]) == (0, True), found


def test_the_page_draws_both_sides(fallback, browser):
    page = browser.new_page()
    page.set_content(fallback.lab("report", fallback.folder, "--format", "html").stdout)
    row = page.locator("#work tr", has_text="add_bytes").first
    base, patched = (
        row.locator(f".{side} .track > span").bounding_box()["width"] for side in ("base", "patched")
    )
    assert 10 <= patched / base <= 20


def test_the_whole_profile_is_in_callgrinds_format(fallback):
    check = fallback.check(side="base")
    text, heaviest = (fallback.folder / check["profile_file"]).read_text(), check["profile"][0]
    assert "events: Instructions neon" in text
    assert (
        f"fn={heaviest['function']}\n0 {heaviest['instructions']} {heaviest['vector_instructions']}\n" in text
    )


def test_less_work_is_said_as_good_news(lab):
    done = run_change(lab, before=edited(SCALAR), target="x86_64/v3")
    assert re.search(
        r"PASSED\n- `add_bytes` does 1/\d+ of the work on x86_64/v3, and now uses SSE", done.stdout
    ), done


SPINS = """#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>
static volatile int is_done;
static void *spin(void *unused) { while (!is_done) continue; return unused; }
__attribute__((constructor)) static void by_chance(void) {
    unsigned char count; pthread_t thread;
    getrandom(&count, 1, 0), pthread_create(&thread, 0, spin, 0), usleep(100 * count), is_done = 1;
    for (volatile int left = count * 9999; left; left--) continue;
}
"""


@pytest.mark.parametrize(
    "edits",
    [
        [("add.c", "__attribute__((noinline)) ", ""), ("add.c", "mix", "stir")],
        [("add.c", "add_bytes", "add_all"), ("test_add.c", "add_bytes", "add_all")],
        [("test_add.c", "20", "200")],
        [("Makefile", "\t./test_add\n", "\t./test_add\n\t./test_add one more\n")],
        [("Makefile", "-O2", "-O2 -DROUNDS=200")],
    ],
    ids=["inlining", "renaming", "a longer test", "a new test", "a test's macro"],
)
def test_work_that_only_moves_or_is_asked_for_is_no_finding(lab, edits):
    assert [one for one in changes(run_change(lab, *edits)) if one["after"] >= one["before"]] == []


def test_spinning_threads_and_random_inputs_are_no_finding(lab):
    spinning = ("add.c", "#include <stddef.h>\n", SPINS)
    assert changes(run_change(lab, spinning, ("add.c", "1664525", "1664527"), before=edited(spinning))) == []


def test_a_fallback_is_found_although_the_test_changes_too(lab):
    done = run_change(lab, SCALAR, ("test_add.c", "20", "40"))
    assert "- `add_bytes` no longer uses NEON on neoverse-n1." in done.stdout, done


def scenario(lab, build, *targets):
    lab.copy("instruments/profile", "src")
    text = f"sources: {{src: {{path: src}}}}\nbuild: {build}\nchecks: {{name: t, run: ./t}}"
    return lab.run(text, "--instrument", "profile", *(f"--target={name}" for name in targets))


def test_threads_children_and_generated_code_are_counted_once(lab):
    done = scenario(lab, "$CXX -O1 $SRC/src/counted.cc -o t", ARM)
    spin, generated = done.check()["profile"][:2]
    assert (spin["function"], spin["vector_instructions"]) == ("work::spin", 0)
    assert spin["instructions"] == pytest.approx(8_000_000, abs=20)
    assert (generated["file"], generated["vector"]) == (
        "generated code",
        {"neon": pytest.approx(1_000_000, abs=5)},
    )


def test_a_function_that_gains_nothing_from_longer_vectors_is_named(lab):
    done = scenario(
        lab, "$CC -O1 -march=armv8.2-a+sve $SRC/src/lengths.c -o t", "aarch64/sve128", "aarch64/sve512"
    )
    assert (
        "- `four_lanes` uses SVE, but in `t` does as much work with 512 bits as with 128." in done.stdout
    ), done
    assert "`whole`" not in done.stdout
    assert (
        "<code>whole</code> in t, against vector length"
        in lab("report", done.folder, "--format", "html").stdout
    )


def test_a_run_with_no_emulated_cpu_says_that_nothing_was_counted(lab):
    done = scenario(lab, "echo 'int main(void) {}' | $CC -xc - -o t", "x86_64")
    assert "`profile` tested nothing: it counts only on an emulated CPU" in done.stdout, done


def test_an_edit_of_a_test_that_asks_for_the_same_hides_nothing(lab):
    slower = (
        "add.c",
        "for (size_t index = 0; index < count; index++) state",
        "for (size_t index = 0; index < 9 * count; index++) state",
    )
    within = ("add.c", "^ bytes[index]", "^ bytes[index % count]")
    done = run_change(
        lab,
        slower,
        within,
        ("test_add.c", "    if (count > 1)", "    /* The checksum. */\n    if (count > 1)"),
    )
    assert re.search(r"- `checksum` does \d+ times the work", done.stdout), done


def test_a_fallback_is_measured_at_a_length_where_it_is_inferred(lab):
    sve = ("Makefile", "-O3", "-O3 -march=armv8.2-a+sve")
    done = run_change(lab, sve, SCALAR, before=edited(sve), target="aarch64/sve128,aarch64/sve512")
    assert re.search(r"- `add_bytes` does \d+ times the work on sve512.* So too on sve128", done.stdout), done
