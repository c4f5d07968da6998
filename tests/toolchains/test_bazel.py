import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from lab.config.places import bundled
from lab.toolchains.bazel import BAZELRC, bazel_files
from tests.toolchains.bazel_registry import registry


def test_flags_reach_bazel_as_they_were_written():
    env = {"BUILD": "/build", "CXXFLAGS": r"""-O1 '-DNAME="a b"'""", "LDFLAGS": "-s"}
    lines = bazel_files(arch="aarch64", own_arch="x86_64", image_digest="1", env=env)[BAZELRC].splitlines()
    assert lines[-3:] == ['build "--cxxopt=-O1"', r'build "--cxxopt=-DNAME=\"a b\""', 'build "--linkopt=-s"']


def test_the_example_runs_on_both_architectures(lab):
    done = lab.run("bazel-example")
    assert done.status == 0, done
    assert [check["outcome"] for check in done.checks()] == ["passed"] * 3


def test_a_second_cross_build_takes_its_archive_and_its_objects_from_the_caches(lab):
    project = shutil.copytree(bundled("scenarios") / "bazel-example", lab.folder / "project")
    lab.write(
        "offset/BUILD", 'cc_library(name="offset", hdrs=["offset.h"], visibility=["//visibility:public"])'
    )
    lab.write("offset/offset.h", "const int offset = 7;\n")
    # Debian's Bazel lacks a library that it needs for tar files.
    archive = Path(shutil.make_archive(project / "offset", "zip", lab.folder / "offset"))
    with (project / "WORKSPACE").open("a") as workspace:
        workspace.write(
            'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n'
            'http_archive(name="offset", url="file:///nowhere/offset.zip", '
            f'sha256="{hashlib.sha256(archive.read_bytes()).hexdigest()}")\n'
        )
    with (project / "BUILD").open("a") as build:
        build.write('cc_binary(name="main", srcs=["main.cc"], deps=[":sum", "@offset"])\n')
    main = '#include <cstdio>\n#include "offset.h"\n#include "sum.h"\n'
    main += 'int main() { printf("%%ld", sum({offset, %s})); }'
    lab.write("project/main.cc", main % "EXTRA")
    scenario = """
        packages: [bazel-bootstrap]
        sources: {project: {path: project}}
        targets: [aarch64/sve256]
        env: {CXXFLAGS: -DEXTRA=10}
        build: cd $SRC/project && bazel --bazelrc=$LAB_BAZELRC build --distdir=. //:main
        checks: [{name: main, run: bazel-bin/main, expect_isa: sve}]
        """
    first = lab.run(scenario)
    assert first.status == 0, first
    assert re.search(r"^17$", first.log(first.check()), re.MULTILINE)
    assert "cache hit" not in first.log(first.build())

    archive.unlink()
    lab.write("project/main.cc", main % "EXTRA, 100")
    second = lab.run(scenario)
    assert second.status == 0, second
    assert re.search(r"^117$", second.log(second.check()), re.MULTILINE)
    assert re.search(r"\d+ (remote|disk) cache hit", second.log(second.build()))


@pytest.mark.heavy
def test_a_module_is_fetched_in_one_step_and_cross_built_without_the_network(lab, tmp_path):
    """With conda-forge's Bazel 7, or with the `bazel-real` of its Bazel 8 in the folder $BAZEL_8."""
    project = shutil.copytree(bundled("scenarios") / "bazel-example", lab.folder / "project")
    for name in ("WORKSPACE", ".bazelrc"):
        (project / name).unlink()
    shutil.rmtree(project / "third_party")
    lab.write("project/MODULE.bazel", 'bazel_dep(name = "rules_cc", version = "0.0.11")\n')
    lab.write("project/WORKSPACE.bzlmod", "")  # Without it, Bazel 7 downloads what a WORKSPACE implies.
    eight = os.environ.get("BAZEL_8")
    bazel = "/eight/bazel-real" if eight else "bazel"
    with registry(tmp_path) as (address, asked):
        options = "--incompatible_autoload_externally=" if eight else ""
        lab.write("project/.bazelrc", f"common --registry={address} {options}\n")
        command = f"cd $SRC/project && {bazel} --bazelrc=$LAB_BAZELRC build //:sum_table"
        scenario = {
            "conda": "bazel=9" if eight else "bazel=7",
            "sources": {"project": {"path": "project"}},
            "targets": "aarch64/sve256",
            "build": [{"run": f"{command} --nobuild", "fetch": True}, command],
            "checks": {
                "name": "sum",
                "run": "bazel-bin/sum_table",
                "stdout": "^501501$",
                "expect_isa": "sve",
            },
        }
        if eight:
            conda = "/opt/lab/conda/host"
            env = {
                "USE_BAZEL_VERSION": "8",
                "LD_LIBRARY_PATH": f"{conda}/lib",
                "JAVA_HOME": f"{conda}/lib/jvm",
            }
            scenario |= {"mounts": ["eight"], "env": env}
        lab.write("scenario.yaml", json.dumps(scenario))
        run = lab.run("scenario.yaml", *([f"--mount=eight={eight}"] if eight else []))
    assert run.status == 0, run
    assert [path for path in asked if re.fullmatch(r"/modules/rules_cc/.*/module.zip", path)]
