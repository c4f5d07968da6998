"""What Bazel needs to build for the architecture under test: a C++ toolchain, and options that select it."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from lab.system.digests import digest
from lab.targets.architectures import ARCHITECTURES

FOLDER = "/lab/bazel"
BAZELRC = f"{FOLDER}/bazelrc"

_HERE = Path(__file__).parent
_FLAGS = {"CPPFLAGS": "copt", "CFLAGS": "conlyopt", "CXXFLAGS": "cxxopt", "LDFLAGS": "linkopt"}
_FOR_THE_WRAPPER = ("LAB_COMPILER_FLAGS", "LAB_COMPILER_LAUNCHER", "LAB_COVERAGE")
# Bazel's names, where they differ from ours: for --cpu, and under @platforms//cpu.
_CPU = {"x86_64": "k8", "ppc64le": "ppc"}
_CONSTRAINT = {"ppc64le": "ppc"}


def bazel_files(*, arch: str, own_arch: str, image_digest: str, env: Mapping[str, str]) -> dict[str, str]:
    """The files to add to a job whose compilers run on `own_arch` and whose environment is `env`."""
    toolchains = "".join(
        f'toolchain_for("{role}", "{ARCHITECTURES[name].triplet}", "{_cpu(name)}", '
        f'"{_CONSTRAINT.get(name, name)}")\n'
        for role, name in (("target", arch), ("host", own_arch))
    )
    options = [f"--cpu={_cpu(arch)}", f"--host_cpu={_cpu(own_arch)}"]
    if cache := env.get("LAB_BUILD_CACHE"):
        # Bazel doesn't hash the compiler or the system's headers, so each image has its own disk cache.
        # Nor does it see what the compiler's wrapper adds, such as a sanitizer's flags or coverage's probes.
        added = [env[name] for name in _FOR_THE_WRAPPER if env.get(name)]
        options.append(
            f"--disk_cache={cache}/bazel/disk/{digest(image_digest, added) if added else image_digest}"
        )
    # Bazel ignores these variables, so a change that sets one would change nothing.
    options += [f"--{option}={flag}" for name, option in _FLAGS.items() for flag in _words(env.get(name, ""))]
    lines = [
        # Bazel's outputs are links into its output root, and checks see only the build's folder.
        f"startup {_quoted('--output_user_root=' + env['BUILD'] + '/.bazel')}",
        f"build {_quoted('--symlink_prefix=' + env['BUILD'] + '/bazel-')}",
        *(f"build {_quoted(option)}" for option in options),
    ]
    if cache:
        lines += [f"{command} --repository_cache={cache}/bazel/repository" for command in ("build", "fetch")]
    return {
        BAZELRC: (_HERE / "bazelrc").read_text() + "".join(f"{line}\n" for line in lines),
        f"{FOLDER}/WORKSPACE": 'workspace(name = "lab_toolchain")\n',
        f"{FOLDER}/BUILD": f'load(":toolchain.bzl", "toolchain_for")\n{toolchains}',
        f"{FOLDER}/toolchain.bzl": (_HERE / "toolchain.bzl").read_text(),
    }


def _cpu(arch: str) -> str:
    return _CPU.get(arch, arch)


def _words(flags: str) -> list[str]:
    try:
        return shlex.split(flags)
    except ValueError:  # Every build gets these files, and one without Bazel may have such a value.
        return flags.split()


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'
