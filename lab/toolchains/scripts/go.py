"""`go`: the machine's, made to answer as the target's."""

import glob
import os
import re
import shutil
import subprocess
import sys
from typing import Any

from . import contents

_COMPILES = ("build", "install", "run", "test", "vet")
_SOURCES = ("/src", "/build", "/prefix")


def main(tool: str, settings: dict[str, Any]) -> int:
    program, words, env = f"{settings['folder']}/bin/{tool}", sys.argv[1:], os.environ
    verb = next(iter(words[2:] if words[:1] == ["-C"] else words), "")
    for name, value in settings["env"].items():
        env.setdefault(name, value)
    if flags := env.get("LAB_COMPILER_FLAGS"):  # cgo reads C's types from the debugging information.
        env["LAB_COMPILER_FLAGS"] = re.sub(r"-g[01]\b", "-g", flags)
    # On Arm, Go before 1.25 asks for gold, which distributions have dropped.
    if env["GOARCH"] == "arm64" and not shutil.which("ld.gold"):
        env["CGO_LDFLAGS"] = f"-fuse-ld=bfd {env.get('CGO_LDFLAGS', '-O2 -g')}"
    if "=native" in env.get("LAB_CPU_FLAGS", "") and (level := env.get("LAB_GO_LEVEL")):
        env.setdefault(*level.split("="))
        contents.note("/tmp/.lab-native/used")
    if "GOCACHE" not in env:
        env["GOCACHE"] = contents.build_cache("go") or "/tmp/.lab-go"
        _seed(f"{settings['folder']}/cache", env["GOCACHE"])
    if verb in _COMPILES and contents.build_cache("go"):
        _follow_c_files(tuple(settings["c_suffixes"]))
    machine, target = settings["machine"], settings["env"]["GOARCH"]
    if machine != target and verb in ("env", "version") and "-m" not in words:
        return _answer(program, words, machine, target)
    if machine != target == env["GOARCH"] and verb == "install":
        return _install(program, words, target)
    if "LAB_COVERAGE" not in env or verb not in _COMPILES:
        os.execv(program, [program, *words])
    status = subprocess.call([program, *words])
    _note_probes(program, words)
    return status


def _seed(model: str, cache: str) -> None:
    """Give a new cache the part of Go's library that came compiled with the toolchain."""
    if os.path.isdir(model) and not os.path.exists(
        mark := f"{cache}/seeded-{contents.digest(os.stat(model).st_mtime)}"
    ):
        os.makedirs(cache, exist_ok=True)
        subprocess.run(["cp", "-Rsf", *glob.glob(f"{model}/??"), cache], check=False)
        contents.note(mark)


def _follow_c_files(suffixes: tuple[str, ...]) -> None:
    """Make Go's cache depend on all headers and libraries. It sees only those in a package's own folder."""
    env = os.environ
    settings = [env.get(f"LAB_{name}") for name in ("TOOLCHAIN", "COMPILER_FLAGS", "CPU_FLAGS", "TARGET")]
    # The probes of C code report only while it is compiled.
    fresh = os.urandom(8) if "LAB_COVERAGE" in env else None
    files = contents.digest([contents.of_folder(folder, suffixes) for folder in _SOURCES])
    env["CGO_CPPFLAGS"] = f"{env.get('CGO_CPPFLAGS', '')} -DLAB_{contents.digest(files, settings, fresh)}"
    if "asmflags" not in (flags := env.get("GOFLAGS") or _setting("GOFLAGS")):
        env["GOFLAGS"] = f"{flags} -asmflags=./...=-D=LAB_{files}"


def _setting(name: str) -> str:
    """Return a setting of the file that `$GOENV` names, which a variable would hide."""
    if not os.path.isfile(path := os.environ.get("GOENV") or os.path.expanduser("~/.config/go/env")):
        return ""
    with open(path) as file:
        return "".join(re.findall(rf"(?m)^{name}=(.*)", file.read()))


def _answer(program: str, words: list[str], machine: str, target: str) -> int:
    said = subprocess.run([program, *words], stdout=subprocess.PIPE, text=True, check=False)
    # The folder of its tools has the machine's name, and must still be found.
    print(re.sub(rf"(?<!linux_)\b{machine}\b", target, said.stdout), end="")
    return said.returncode


def _install(program: str, words: list[str], target: str) -> int:
    """Install where the target's Go would. The machine's puts another architecture's programs apart."""
    asked = subprocess.check_output([program, "env", "GOBIN", "GOPATH"], text=True).split("\n")
    own = f"{asked[1].partition(':')[0]}/bin"
    status = subprocess.call([program, *words], env={**os.environ, "GOBIN": ""})
    for path in glob.glob(f"{glob.escape(own)}/linux_{target}/*"):
        os.makedirs(folder := asked[0] or own, exist_ok=True)
        shutil.move(path, f"{folder}/{os.path.basename(path)}")
    if "LAB_COVERAGE" in os.environ:
        _note_probes(program, words)
    return status


def _note_probes(program: str, words: list[str]) -> None:
    """Note the probes in the files that the build constraints let through."""
    tags = re.findall(r"(?:^|\0)--?tags[=\0]([^\0]*)", "\0".join(words))
    kinds = ("GoFiles", "CgoFiles", *(("TestGoFiles", "XTestGoFiles") if "test" in words else ()))
    form = "".join(f"{{{{range .{kind}}}}}{{{{$.Dir}}}}/{{{{.}}}}\n{{{{end}}}}" for kind in kinds)
    patterns = [word for word in words if word.endswith("...")] or ["./..."]
    asked = ["list", "-e", "-deps", "-f", f"{{{{if not .Standard}}}}{form}{{{{end}}}}"]
    asked += [*(f"-tags={one}" for one in tags), *patterns]
    listed = subprocess.run([program, *asked], capture_output=True, text=True, check=False)
    contents.note("/lab/records/launched-on-copies")
    arch = os.environ["LAB_TRIPLET"].partition("-")[0]
    for path in filter(os.path.isfile, listed.stdout.splitlines()):
        with open(path, errors="replace") as file:
            for probe in re.findall(r"/\*LAB_PROBE_(\d+)\*/", file.read()):
                contents.note(f"/lab/records/compiled-{arch}-{probe}")
