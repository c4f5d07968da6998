"""`lab bisect --over versions`, on real releases."""

WHEEL = """
pip: ["packaging==23.1:target"]
targets: [x86_64]
checks: [{name: t, run: $PYTHON -c 'from packaging.version import LegacyVersion'}]
"""
COMPILERS = """
sources: {p: {path: p}}
targets: [x86_64]
compiler: [gcc-12, gcc-14]
build: [$CC $SRC/p/main.c -o t]
checks: [{name: t, run: ./t}]
"""


def test_the_release_that_took_a_name_away(lab, bisect):
    run = lab.run(WHEEL)
    done = bisect(lab, run)
    assert (done.status, done.json["over"], done.culprits) == (0, "versions", ["22.0"]), done
    assert "The one before it, packaging 21.3, passes." in done.stdout
    replay = lab(*done.stdout.partition("Replay: lab ")[2].splitlines()[0].split(), "--out", "again")
    assert replay.check()["outcome"] == "failed"

    done = bisect(lab, run, "--good", "packaging==22.0")
    assert (done.status, done.culprits) == (1, []) and "The good end" in done.stdout, done
    for good, words in (("packaging==21.9", "has no wheel"), ("packging==21.3", "packaging")):
        done = bisect(lab, run, "--good", good)
        assert done.status == 2 and words in done.stderr, done


def test_the_first_gcc_that_refuses_an_undeclared_function(lab, bisect):
    lab.write("p/main.c", "int main(void) { return abs(0); }\n")
    run = lab.run(COMPILERS)
    done = bisect(lab, run)
    assert (done.status, done.json["over"], done.culprits) == (0, "versions", ["gcc-14"]), done
    assert "The one before it, gcc-13, passes." in done.stdout


def test_it_says_when_the_compilers_have_different_makers(lab, bisect):
    lab.write("p/main.c", "typedef int bool;\nint main(void) { return 0; }\n")
    done = bisect(lab, lab.run(COMPILERS.replace("[gcc-12, gcc-14]", "gcc-15")))
    assert done.status == 2 and "--good" in done.stderr, done
    done = bisect(lab, lab.run("scenario.yaml"), "--over", "versions")
    assert done.culprits == ["gcc-15"] and "one conda-forge's" in done.stdout, done
