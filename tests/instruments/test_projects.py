"""The instruments in folders and recipes, which have coverage by default."""

from lab.config.places import bundled
from lab.system.files import remove_tree
from tests.recipes import tally
from tests.support import commit_all, diff

TARGETS = ["aarch64/neoverse-n1", "x86_64"]
ON_BOTH = [word for target in TARGETS for word in ("--target", target)]
# Line 4 runs everywhere, line 6 only on aarch64, and line 9 nowhere.
NEW = """\
    signed char step = -1;
#ifdef __aarch64__
    count += 0;
#endif
    if (count > 9)
        abort();
"""
PATCH = tally.edited("    char step = -1;\n", NEW)


def assert_fates(done, targets=TARGETS):
    fates = {one["line"]: (one["compiled"], one["ran"], one["unknown"]) for one in done.results["coverage"]}
    arm = [target for target in targets if target.startswith("aarch64")]
    everywhere = (targets, targets, [])
    assert fates == {4: everywhere, 6: (arm, arm, []), 8: everywhere, 9: (targets, [], [])}, done


def test_a_folder_against_its_base(lab):
    for name, text in tally.FILES.items():
        lab.write(f"tally/{name}", text.encode())
    commit_all(lab.folder / "tally")
    lab.write("tally/tally.c", tally.MAIN.replace("    char step = -1;\n", NEW).encode())
    assert_fates(lab.run("tally", "--base", "HEAD", *ON_BOTH))


def test_a_folder_under_every_instrument_that_looks_for_faults(lab):
    main = tally.MAIN.replace("char step", "signed char step")
    overrun = main.replace("    return 0;", "    volatile char *cell = malloc(16);\n    return cell[16] & 0;")
    lab.write("tally/Makefile", tally.MAKEFILE.encode())
    lab.write("tally/tally.c", overrun.encode())
    for name, reason in {
        "guard-pages": "just past a block of 16",
        "address": "heap-buffer-overflow",
    }.items():
        done = lab.run("tally", "--instrument", name, "--target", TARGETS[0])
        assert done.status == 1 and reason in done.check()["reason"], done
    done = lab.run("tally", "--instrument", "undefined", "--target", TARGETS[0])
    assert done.check()["instruments"] == ["undefined"], done


def test_a_patch_to_an_easyconfigs_source(lab):
    tally.keep_source(lab)
    lab.write("tally-1.0.eb", tally.easyconfig())
    assert_fates(lab.run("tally-1.0.eb", "--patch", lab.write("new.patch", PATCH), *ON_BOTH))


def test_a_patch_that_a_debian_package_adds(lab):
    folder = lab.folder / tally.debian_folder(lab)
    commit_all(folder)
    lab.write(f"{folder}/debian/patches/step.patch", PATCH)
    lab.write(f"{folder}/debian/patches/series", "step.patch\n")
    assert_fates(lab.run(folder, "--base", "HEAD", "--target", "x86_64"), ["x86_64"])


def test_bazels_cache_does_not_stand_in_for_a_build_with_probes(lab):
    old = (bundled("scenarios") / "bazel-example/sum_plain.cc").read_text()
    patch = lab.write("new.patch", diff("sum_plain.cc", old, old.replace("0L", "long()")))
    for _ in range(2):
        done = lab.run("bazel-example", "--patch", patch, "--instrument", "coverage", "--target", "x86_64")
        assert [one["ran"] for one in done.results["coverage"]] == [["x86_64"]], done
        remove_tree(lab.cache / "builds")  # As pruning would.


def test_what_bazel_leaves_in_its_sandboxes_makes_no_build_start_again(lab):
    old = (bundled("scenarios") / "bazel-example/sum_plain.cc").read_text()
    patch = lab.write("new.patch", diff("sum_plain.cc", old, old.replace("0L", "long()")))
    done = lab.run("bazel-example", "--patch", patch, "--instrument", "none", "--target", "x86_64")
    # A second build would have all from the first one's cache.
    assert "-sandbox" in done.log(done.build(side="patched"))
