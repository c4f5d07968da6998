"""What Bazel needs to build for the architecture under test: a C++ toolchain, and options that select it."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from lab.system.digests import digest
from lab.targets.architectures import ARCHITECTURES

FOLDER = "/lab/bazel"
OWN_PROGRAMS = ("/tmp/.lab-bazel/", "/home/lab/.cache/bazel/_bazel_lab/install/")
"""Where Bazel unpacks its helpers, which are for the build machine."""
BAZELRC = f"{FOLDER}/bazelrc"
OUTPUT_ROOT = ".bazel"
"""Bazel's own folder in `$BUILD`."""

_HERE = Path(__file__).parent
_FLAGS = {"CPPFLAGS": "copt", "CFLAGS": "conlyopt", "CXXFLAGS": "cxxopt", "LDFLAGS": "linkopt"}
_FOR_THE_WRAPPER = ("LAB_COMPILER_FLAGS", "LAB_COMPILER_LAUNCHER")
# Bazel's names, where they differ from ours: for --cpu, and under @platforms//cpu.
_CPU = {"x86_64": "k8", "ppc64le": "ppc"}
_CONSTRAINT = {"ppc64le": "ppc"}
# Bazel 9 has moved these to rules_cc. Under its canonical name, no module has to depend on it.
_RULES_CC = (
    'load("@@rules_cc+//cc/common:cc_common.bzl", "cc_common")\n'
    'load("@@rules_cc+//cc/toolchains:cc_toolchain.bzl", "cc_toolchain")\n'
    'load("@@rules_cc+//cc/toolchains:cc_toolchain_config_info.bzl", "CcToolchainConfigInfo")\n'
    'load("@@rules_cc+//cc:'
)


def bazel_files(
    *, arch: str, own_arch: str, image_digest: str, env: Mapping[str, str], installed: str = ""
) -> dict[str, str]:
    """The files to add to a job whose compilers run on `own_arch` and whose environment is `env`.

    They are for the `installed` version of Bazel, or for the one that Bazelisk's variable names.
    """
    toolchains = "".join(
        f'toolchain_for("{role}", "{ARCHITECTURES[name].triplet}", "{_cpu(name)}", '
        f'"{_CONSTRAINT.get(name, name)}")\n'
        for role, name in (("target", arch), ("host", own_arch))
    )
    options = [f"--cpu={_cpu(arch)}", f"--host_cpu={_cpu(own_arch)}"]
    # Coverage learns what a file holds only while it is compiled, so no cache may stand in for that.
    if (cache := env.get("LAB_BUILD_CACHE")) and "LAB_COVERAGE" not in env:
        # Bazel doesn't hash the compiler or the system's headers, so each image has its own disk cache.
        # Nor does it see what the compiler's wrapper adds, such as a sanitizer's flags.
        added = [env[name] for name in _FOR_THE_WRAPPER if env.get(name)]
        options.append(
            f"--disk_cache={cache}/bazel/disk/{digest(image_digest, added) if added else image_digest}"
        )
    # Bazel ignores these variables, so a change that sets one would change nothing.
    options += [f"--{option}={flag}" for name, option in _FLAGS.items() for flag in _words(env.get(name, ""))]
    lines = [
        # Bazel's outputs are links into its output root, and checks see only the build's folder.
        f"startup {_quoted('--output_user_root=' + env['BUILD'] + '/' + OUTPUT_ROOT)}",
        f"build {_quoted('--symlink_prefix=' + env['BUILD'] + '/bazel-')}",
        *(f"build {_quoted(option)}" for option in options),
    ]
    if cache:
        lines += [f"{command} --repository_cache={cache}/bazel/repository" for command in ("build", "fetch")]
    major = int(re.findall(r"^\d{1,3}|$", env.get("USE_BAZEL_VERSION") or installed)[0] or 0)
    bazelrc, toolchain = _for_version(major)
    return {
        BAZELRC: bazelrc + "".join(f"{line}\n" for line in lines),
        f"{FOLDER}/WORKSPACE": 'workspace(name = "lab_toolchain")\n',
        f"{FOLDER}/BUILD": f'load(":toolchain.bzl", "toolchain_for")\n{toolchains}',
        f"{FOLDER}/toolchain.bzl": toolchain,
    }


def _for_version(major: int) -> tuple[str, str]:
    """Return the options and the toolchain's source, which are written for Bazel 4, for a later one."""
    bazelrc, toolchain = ((_HERE / name).read_text() for name in ("bazelrc", "toolchain.bzl"))
    if major < 7:
        return bazelrc, toolchain
    # With Bzlmod, a repository that no module declares is seen only by its canonical name.
    toolchain = toolchain.replace('"@platforms', '"@@platforms')
    if major == 7:
        return bazelrc.replace("@lab_toolchain", "@@lab_toolchain"), toolchain
    bazelrc = (_HERE / "module.bazelrc").read_text()
    toolchain = re.sub(r" *native.cc_toolchain_suite.*\n", "", toolchain)
    if major > 8:
        toolchain = toolchain.replace('load("@bazel_tools//tools/cpp:', _RULES_CC)
        toolchain = toolchain.replace("native.cc_toolchain(", "cc_toolchain(")
    return bazelrc, toolchain


def _cpu(arch: str) -> str:
    return _CPU.get(arch, arch)


def _words(flags: str) -> list[str]:
    try:
        return shlex.split(flags)
    except ValueError:  # Every build gets these files, and one without Bazel may have such a value.
        return flags.split()


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'
