"""Give EasyBuild a module for each stand-in, whose prefix links to the files of Debian's packages."""
# mypy: ignore-errors

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from directives import tell

# Programs that are built keep these paths, so they are the same in every build and check.
FOLDER = Path("/home/lab/stand-ins")
MODULES = FOLDER / "modules"
_PATHS = {"CPATH": "include", "LIBRARY_PATH": "lib", "PATH": "commands"}
_LACKING = re.compile(r"(?i)not found|not find|can't find|no such file|requir|too old|missing|unable to")


def install(stand_ins):
    """Make the modules of `stand_ins`, and return each one's wanted and real version by its name."""
    versions = {}
    for module, one in stand_ins.items():
        prefix = FOLDER / "software" / module
        (prefix / "commands").mkdir(parents=True, exist_ok=True)
        lines = [f"depends_on({json.dumps(need)})" for need in one.get("loads", ())]
        version = one["version"]
        if "packages" in one:
            version = _fill(prefix, module, one)
            versions[one["name"]] = (one["version"], version)
            lines += [
                f"prepend_path({json.dumps(variable)}, {json.dumps(str(prefix / folder))})"
                for variable, folder in _PATHS.items()
                if (prefix / folder).is_dir()
            ]
        name = one["name"].upper().replace("+", "PLUS").replace("-", "MIN").replace(".", "")
        for variable, value in ((f"EBROOT{name}", str(prefix)), (f"EBVERSION{name}", version)):
            lines.append(f"setenv({json.dumps(variable)}, {json.dumps(value)})")
        file = MODULES / f"{module}.lua"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join(lines) + "\n")
    return versions


def is_installed(package):
    query = ["dpkg-query", "-W", "-f", "${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout.startswith("installed")


def _output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _fill(prefix, module, one):
    """Link the packages' files into `prefix`, name the substitution, and return the version."""
    triplet, packages = os.environ["LAB_TRIPLET"], one["packages"]
    for name, target in one["links"].items():
        _link(prefix / name, target.replace("$TRIPLET", triplet))
    for name, words in one["commands"].items():
        (prefix / "commands" / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (prefix / "commands" / name).chmod(0o755)
        _link(prefix / "bin" / name, prefix / "commands" / name)
    # Only its own files: all of /usr/lib would hide a library that was built from its easyconfig.
    own = re.compile(rf"/usr/(?:(bin)|(include)(?:/{triplet})?|(lib)/{triplet})/(?!{triplet}$)([^/]+)")
    for found in map(own.fullmatch, _output("dpkg-query", "-L", *packages).splitlines()):
        if found and found[4] not in ("cmake", "pkgconfig"):
            _link(prefix / (found[1] or found[2] or found[3]) / found[4], found[0])
    _link(prefix / "share", "/usr/share")
    if (prefix / "lib").is_dir():
        _link(prefix / "lib64", "lib")
    for name in (name for name in one["links"] if name.startswith("bin/")):
        _link(prefix / "commands" / Path(name).name, prefix / name)
    if one["name"] == "Python":
        # Outside a virtual environment, Debian's pip installs into PREFIX/local.
        (prefix / "pyvenv.cfg").write_text("home = /usr/bin\ninclude-system-site-packages = true\n")

    version = _output("dpkg-query", "-W", "-f", "${source:Upstream-Version}\n", packages[0])
    version = re.match(r"[\d.]*\d|\S*", version.rpartition("really")[2])[0]
    if one["name"] == "GCCcore":
        compiler = one["commands"].get("gcc", ["gcc"])[0]
        version = _output(compiler, "-dumpfullversion").strip()
        flags = dict.fromkeys(flag for words in one["commands"].values() for flag in words[1:])
        used = f"gcc-{version.partition('.')[0]} {version}" + (f" with {' '.join(flags)}" if flags else "")
    else:
        used = ", ".join([f"{packages[0]} {version}", *packages[1:]])
    tell("substitute", f"{module} => {used}")
    return version


def _link(path, target):
    if not os.path.lexists(path) and not path.parent.is_symlink():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)


def suspect(stand_ins, output):
    """Return the stand-in that a failed command's `output` finds wanting, and the line that says so."""
    complaints = re.findall(r"(?i)(?:\berror\b|could not find|cannot find).*", output)
    for module, one in stand_ins.items():
        if "packages" not in one:
            continue
        if one["lacks"] and (found := re.search(rf"(?m)^.*?(?:{one['lacks']}).*", output)):
            return module, found[0].strip()
        # Every CMake error names CMake, and so on.
        is_library = any(package.endswith("-dev") and "python" not in package for package in one["packages"])
        named = rf"(?i)(?<![a-z])(?:lib|-l)?{re.escape(one['name'].removeprefix('lib'))}(?![a-z])"
        for line in filter(_LACKING.search, complaints):
            if f"{FOLDER}/software/{module}/" in line or (is_library and re.search(named, line)):
                return module, line.strip()
    return None
