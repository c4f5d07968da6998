"""`$BUILD` as an overlay on a large source."""

import os

import pytest

from tests.support import commit_all

LARGE = 101 << 20
COPY = "cp -a $SRC/s/. ."


def scenario(lab, steps, check):
    for name in ("kept", "gone", "edited", "folder/inside", "replaced/old"):
        lab.write(f"s/{name}", name)
    os.truncate(lab.write("s/large", ""), LARGE)
    return (
        f"sources: {{s: {{path: s}}}}\ntargets: x86_64\nbuild: {steps}\nchecks: {{name: a, run: {check!r}}}"
    )


def has_copy(lab):
    return any(lab.cache.glob("builds/*/build/large"))


def test_it_holds_what_a_copy_would_also_from_the_cache(lab):
    before = "cd $SRC/s && rm -r gone replaced && mkdir replaced && echo new | tee edited replaced/new"
    after = "rm folder/inside && echo later > $SRC/s/kept && echo more >> edited"
    text = scenario(lab, [before, COPY, after], "find . -mindepth 1 | sort | xargs; cat kept edited | xargs")
    for cached in (False, True):
        done = lab.run(text)
        assert "./edited ./folder ./kept ./large ./replaced ./replaced/new\nkeptnew more" in done.log(
            done.check()
        )
        assert done.build()["cached"] == cached
    assert not has_copy(lab)


@pytest.mark.parametrize(
    ("steps", "check"),
    [
        ([COPY, "test $(findmnt -no FSTYPE /build) != overlay"], "true"),
        (["echo first > kept", COPY], "grep kept kept"),
        (["rm -r $SRC/s && mkdir $SRC/s && touch $SRC/s/large", COPY], "test ! -e kept"),
    ],
)
def test_a_real_copy_is_made_where_it_would_differ(lab, steps, check):
    assert (done := lab.run(scenario(lab, steps, check))).status == 0, done
    assert has_copy(lab)


def test_a_large_checkout_gets_its_verdict_and_its_coverage(lab):
    os.truncate(lab.write("p/large", ""), LARGE)
    lab.write("p/t.c", "int main(void) {\n  return 0;\n}\n")
    lab.write(
        "p/Makefile", b"t: t.c\n\tgit describe --always\n\tcc t.c -o t\ncheck: t\n\ttest -s large && ./t\n"
    )
    commit_all(lab.folder / "p")
    lab.write("p/t.c", "int main(void) {\n  return 1;\n}\n")
    done = lab.run("p", "--base", "HEAD", "--target", "x86_64")
    assert [done.check(side=side)["outcome"] for side in ("base", "patched")] == ["passed", "failed"], done
    assert [one["ran"] for one in done.results["coverage"]] == [["x86_64"]]
    assert not has_copy(lab)
