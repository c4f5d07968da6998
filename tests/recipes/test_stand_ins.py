"""What stands in for an easyconfig's dependencies, and who is blamed when it fails."""

import hashlib
import json
import random
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from lab.config.places import bundled
from lab.projects.recipes.stand_ins import table
from lab.sources.versions import nearest, upstream
from tests.recipes import tally
from tests.recipes.tally import easyconfig, in_checkout
from tests.support import commit_all

TQDM = "tqdm-4.66.5-GCCcore-13.3.0.eb"


def used(done):
    return {one["wanted"].partition("/")[0]: one["used"] for one in done.results["substitutions"]}


def module(name, version, more):
    head = f"name = '{name}'\nversion = '{version}'\nhomepage = description = ''"
    return f"{head}\ntoolchain = SYSTEM\n{more}\n"


def test_the_stand_in_for_autotools_has_all_that_its_members_have():
    members = {package for name in ("Autoconf", "Automake", "libtool") for package in table()[name].packages}
    assert members == set(table()["Autotools"].packages)


def test_a_debian_package_has_the_version_that_it_really_holds():
    versions = {
        "1:1.3.dfsg+really1.3.1-1+b1": "1.3.1",
        "1:1.2.13.dfsg-1": "1.2.13",
        "2.12.7+dfsg+really2.9.14-2.1+deb13u3": "2.9.14",
        "2:6.3.0+dfsg-3": "6.3.0",
        "3.1-20250104-1": "3.1-20250104",
        "2.9.0-1~deb13u1": "2.9.0",
        "13.8": "13.8",
    }
    assert {debian: upstream(debian) for debian in versions} == versions


def test_the_nearest_version_shares_the_most_leading_numbers():
    draw = random.Random(1)
    for _ in range(500):
        wanted, *offered = (tuple(draw.randrange(4) for _ in range(3)) for _ in range(6))
        shared = {".".join(map(str, one)): sum(one[:n] == wanted[:n] for n in (1, 2, 3)) for one in offered}
        assert shared[nearest(".".join(map(str, wanted)), shared)] == max(shared.values())


def test_a_released_easyconfig_gets_its_python_and_is_not_blamed_for_what_fails_on_x86_64(lab):
    done = lab.run(TQDM, "--target", "x86_64")
    assert (done.status, "runs no test suite" in done.stdout) == (0, True), done
    assert used(done)["Python"].startswith("python 3.12.3 from conda-forge; 8 packages at their own versions")

    spoiled = {"SETUPTOOLS_SCM_PRETEND_VERSION": "none"}
    lab.write("s.yaml", json.dumps({"recipe": {"easybuild": TQDM}, "targets": "x86_64", "env": spoiled}))
    done = lab.run("s.yaml")
    assert done.status == 3, done
    assert "the stand-ins may be at fault, since it fails on x86_64 too" in done.build()["reason"]

    change = {"change": {"env": spoiled}, "reruns": 1, "instrument": []}
    lab.write("s.yaml", json.dumps({"recipe": {"easybuild": TQDM}, "targets": "x86_64"} | change))
    done = lab.run("s.yaml")
    assert (done.status, done.build(side="patched")["verdict"]) == (1, "regressed"), done


def test_wheels_and_sdists_come_at_their_versions_and_only_to_what_declares_them(lab):
    tally.keep_source(lab)
    python = "dependencies = [('Python', '3.12.3')]"
    extensions = [("six", "1.15.0"), ("docopt", "0.6.2"), ("ciso8601", "2.1.3")]
    bundle = f"easyblock = 'PythonBundle'\n{python}\nexts_list = {extensions}"
    lab.write(in_checkout("small"), module("small", "1.0", bundle))
    command = """python -c 'import six, docopt, ciso8601; assert six.__version__ == "1.15.0"' && """
    uses = f"pretestopts = {command!r}"
    uses += "\nbuildopts = 'CFLAGS=-fsigned-char'"
    lab.write(in_checkout("tally"), easyconfig(more=f"dependencies = [('small', '1.0')]\n{uses}"))
    lab.write(in_checkout("forgetful"), easyconfig("forgetful", f"{python}\n{uses}"))
    done = lab.run(in_checkout("tally"), in_checkout("forgetful"), "--target", "aarch64/neoverse-n1")
    assert [(one["name"], one["outcome"]) for one in done.builds("tally-1.0.eb")] == [
        ("tally-1.0.eb", "passed")
    ]
    assert used(done)["small"] == "six 1.15.0, docopt 0.6.2, ciso8601 2.1.3 from PyPI"
    assert "six" in done.build("forgetful-1.0.eb")["reason"]


def test_a_stand_in_that_lacks_a_file_is_suspected_only_if_x86_64_fails_too(lab):
    tally.keep_source(lab)
    files = ["include/utf8proc.h", "lib/libutf8proc.so", "bin/absent"]
    promises = f"sanity_check_paths = {{'files': {files}, 'dirs': []}}"
    lab.write(
        in_checkout("utf8proc"),
        module("utf8proc", "1.0", f"easyblock = 'Tarball'\nsources = ['u.tgz']\n{promises}"),
    )
    depends = "dependencies = [('utf8proc', '1.0')]\nprebuildopts = 'ls $EBROOTUTF8PROC/%s && '"
    idly = "\npretestopts = 'echo absent && '"
    lab.write(in_checkout("tally"), easyconfig(more=depends % "include/utf8proc.h" + idly))
    lab.write(in_checkout("broken"), easyconfig("broken", depends % "bin/typo"))
    lab.write(in_checkout("needy"), easyconfig("needy", depends % "bin/absent"))
    done = lab.run(*map(in_checkout, ("tally", "needy", "broken")), "--target", "aarch64/neoverse-n1")
    assert used(done)["utf8proc"].startswith("libutf8proc-dev 2.")
    assert used(done)["utf8proc"].endswith("without bin/absent")
    assert done.build("tally-1.0.eb")["reason"] == "error: the tally is 256, not 0"
    assert done.build("broken-1.0.eb")["outcome"] == "failed"
    needy = done.build("needy-1.0.eb")
    assert (needy["outcome"], "fails on x86_64 too: utf8proc/1.0" in needy["reason"]) == ("error", True), done
    assert {build["arch"] for build in done.builds()} == {"aarch64"}


def test_a_version_that_no_easyconfig_has_is_no_success_and_an_older_stand_in_is_hinted_at(lab):
    tally.keep_source(lab)
    lab.write("tally.eb", easyconfig(more="dependencies = [('zlib', '9.1')]"))
    done = lab.run("tally.eb", "--target", "x86_64")
    assert "but:\n- No easyconfig provides zlib/9.1" in done.stdout, done
    assert "SUCCESS" not in lab("report", done.folder, "--format", "easybuild").stdout
    assert "aarch64" not in lab("run", "tally.eb", "--target", "x86_64", "--dry-run").stdout

    lab.write("tally.eb", easyconfig(more="dependencies = [('zlib', '9.1')]\nbuildopts = 'CC=false'"))
    done = lab.run("tally.eb", "--target", "x86_64")
    assert (done.status, "hint:   the stand-in for zlib/9.1" in done.stdout) == (1, True), done


def test_a_dependency_that_the_change_touches_gets_no_stand_in(lab):
    tally.keep_source(lab)
    lab.write(in_checkout("tally"), easyconfig(more="dependencies = [('zlib', '1.0')]"))
    lab.write(in_checkout("zlib"), easyconfig("zlib"))
    commit_all(lab.folder)
    lab.write(in_checkout("zlib"), easyconfig("zlib", "buildopts = 'CC=false'"))
    done = lab.run("tally-1.0.eb", "--base", "HEAD", "--target", "x86_64", "--dry-run")
    assert "    zlib/1.0: to build" in done.stdout, done


def test_a_dry_run_plans_tensorflow_for_aarch64(lab):
    done = lab("run", "TensorFlow-2.18.1-foss-2024a.eb", "--dry-run")
    tree = done.stdout.partition("Dependencies on aarch64")[2].partition("Dependencies on x86_64")[0]
    assert (done.status, tree.count("to build"), "without" in tree) == (0, 1, False), done
    assert "h5py 3.12.1 from PyPI" in tree and "libhdf5-openmpi-dev" in tree
    assert "TensorFlow-2.x_mnist-test.py: at hand" in done.stdout
    assert "v2.18.1.tar.gz: to download" in done.stdout
    assert "Time: hours on each target, for TensorFlow" in done.stdout


def test_bazel_downloads_only_in_a_step_that_is_granted(lab):
    project = shutil.copytree(bundled("scenarios") / "bazel-example", lab.folder / "sum-1.0")
    (project / ".bazelrc").unlink()
    lab.write(
        "offset/BUILD", 'cc_library(name="offset", hdrs=["offset.h"], visibility=["//visibility:public"])'
    )
    lab.write("offset/offset.h", "const int offset = 7;\n")
    archive = shutil.make_archive(lab.folder / "served/offset", "zip", lab.folder / "offset")
    handler = partial(SimpleHTTPRequestHandler, directory=lab.folder / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        urls = [f"http://{host}/offset.zip" for host in (f"127.0.0.1:{server.server_port}", "mirror.invalid")]
        with open(archive, "rb") as zipped, (project / "WORKSPACE").open("a") as workspace:
            workspace.write(
                'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n'
                f'http_archive(name="offset", urls={json.dumps(urls)}, '
                f'sha256="{hashlib.file_digest(zipped, "sha256").hexdigest()}")\n'
            )
        lab.write("sum-1.0/BUILD", 'cc_binary(name="main", srcs=["main.cc"], deps=["@offset"])\n')
        lab.write("sum-1.0/main.cc", '#include "offset.h"\nint main() { return offset - 7; }\n')
        shutil.make_archive(project, "gztar", lab.folder, project.name)
        more = """easyblock = 'CmdCp'
sources = ['sum-1.0.tar.gz']
builddependencies = [('Bazel', '6.5.0')]
cmds_map = [('.*', 'bazel --output_user_root=/nowhere build //:main')]
files_to_copy = [(['bazel-bin/main'], 'bin')]
sanity_check_paths = {'files': ['bin/main'], 'dirs': []}
sanity_check_commands = ['main']"""
        lab.write("sum-1.0.eb", module("sum", "1.0", more))
        granted = lab.run("sum-1.0.eb", "--target", "aarch64/neoverse-n1", "--allow-fetch")
        sealed = lab.run("sum-1.0.eb", "--target", "aarch64/neoverse-n1")
        server.shutdown()
    assert "Time: hours on each target, for sum" in lab.run("sum-1.0.eb", "--dry-run").stdout
    assert granted.status == 0, granted
    assert (sealed.status, "--allow-fetch" in sealed.stdout) == (3, True), sealed
