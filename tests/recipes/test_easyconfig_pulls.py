"""Pull requests of easyconfigs and of easyblocks, with the real EasyBuild."""

import re
import shutil

from tests.forges.conftest import github  # noqa: F401
from tests.recipes import tally
from tests.recipes.tally import easyconfig, in_checkout

PATCHED = "patches = [('%(name)s-%(version)s_step.patch', 1)]"


def test_each_changed_easyconfig_gets_its_verdict(lab, github):  # noqa: F811
    tally.keep_source(lab)
    failing = "buildopts = 'CFLAGS=-funsigned-char'\n"
    github.push_main(
        {
            in_checkout("mended"): easyconfig("mended", failing),
            in_checkout("spoiled"): easyconfig("spoiled", PATCHED),
            in_checkout("spoiled", "-1.0_step.patch"): tally.SIGNED,
            in_checkout("hopeless"): easyconfig("hopeless", failing),
            in_checkout("bystander"): easyconfig("bystander"),
            in_checkout("below"): easyconfig("below"),
        }
    )
    github.push(
        1,
        {
            in_checkout("mended"): easyconfig("mended", failing + PATCHED),
            in_checkout("mended", "-1.0_step.patch"): tally.SIGNED,
            in_checkout("spoiled", "-1.0_step.patch"): tally.BROKEN,
            in_checkout("hopeless"): easyconfig("hopeless", failing + "moduleclass = 'math'"),
            in_checkout("added"): easyconfig("added", "dependencies = [('below', '1.0'), ('zlib', '1.3.1')]"),
            in_checkout("orphan"): easyconfig("orphan", "dependencies = [('nowhere', '2')]"),
        },
    )
    done = lab("run", "--pr", github.pull_url(), "--target", "x86_64", "--out", "run", "--publish")
    assert done.status == 1, done
    assert {build["name"]: (build["verdict"], build["outcome"]) for build in done.builds(side="patched")} == {
        "mended-1.0.eb": ("fixed", "passed"),
        "spoiled-1.0.eb": ("regressed", "failed"),
        "hopeless-1.0.eb": ("still-failing", "failed"),
        "added-1.0.eb": ("new", "passed"),
        "below-1.0": ("new", "passed"),
        "orphan-1.0.eb": ("unknown", "error"),
    }
    spoiled = done.build("spoiled-1.0.eb", side="patched")
    assert (spoiled["step"], "minus_one" in spoiled["reason"]) == ("build", True)
    assert done.build("hopeless-1.0.eb", side="patched")["step"] == "test"
    assert "no easyconfig provides nowhere/2" in done.build("orphan-1.0.eb")["reason"]
    assert "zlib/1.3.1" in [one["wanted"] for one in done.results["substitutions"]]
    assert re.search(r"^mended-1.0.eb +fixed$", done.stdout, re.M)
    [comment] = github.said()
    assert "Build succeeded for 2 out of 5 (5 easyconfigs in total, 1 not tested on every target)" in comment

    assert lab("publish", "run", "--format", "easybuild").status == 0
    assert re.match(
        r"Test report by @labbot\n\*\*FAILED\*\*\nBuild succeeded for 2 out of 5 ", github.said()[1]
    )
    assert "zlib/1.3.1" in github.said()[1]

    github.say(1, "maintainer", "@labbot please test added-1.0.eb on x86_64")
    assert lab("bot", github.url, "--forge", "github", "--allow", "maintainer", "--once").status == 0
    assert "Build succeeded for 1 out of 1 (1 easyconfig in total)" in github.said()[2]
    assert github.statuses[-1][1:] == ("labbot/pull-request added-1.0.eb on x86_64", "success")


def test_easyblocks_are_tested_with_the_easyconfigs_that_are_named(lab, github):  # noqa: F811
    tally.keep_source(lab)
    lab.write("tally-1.0.eb", easyconfig())
    assert lab("run", "tally-1.0.eb", "--dry-run").status == 0
    (released,) = lab.cache.glob("sources/*/layer/easybuild-easyblocks/easybuild")
    shutil.copytree(released, github.checkout / "easybuild")
    github.push_main({})
    name = "easybuild/easyblocks/generic/configuremake.py"
    text = (github.checkout / name).read_text()
    github.push(1, {name: text + "\nConfigureMake.install_step = lambda self: self.no_such_method()\n"})

    github.push(2, {"easybuild/easyblocks/generic/cmakemake.py": "raise SystemExit\n"})
    beside = lab("run", "tally-1.0.eb", "--pr", github.pull_url(2))
    assert (beside.status, "alters no easyblock" in beside.stderr) == (2, True), beside

    unnamed = lab("run", "--pr", github.pull_url())
    assert (unnamed.status, "lab run NAME.eb --pr URL" in unnamed.stderr) == (2, True), unnamed
    done = lab.run("tally-1.0.eb", "--pr", github.pull_url(), "--target", "x86_64")
    assert done.status == 1, done
    build = done.build(side="patched")
    assert (build["verdict"], build["step"]) == ("regressed", "install")
    assert "no_such_method" in build["reason"]
