"""Give EasyBuild a module for each stand-in, whose prefix has or links to the stand-in's files."""
# mypy: ignore-errors

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from directives import report, tell

# Programs that are built keep these paths, so they are the same in every build and check.
FOLDER = Path("/home/lab/stand-ins")
MODULES = FOLDER / "modules"
SITE = FOLDER / "site"
"""Where the hooks put the `sitecustomize` that EasyBuild's own Python has."""
_HERE = Path(__file__).parent
_PATHS = {"CPATH": "include", "LIBRARY_PATH": "lib", "PATH": "commands"}
_PATHS_OF_ENVIRONMENT = {"PATH": "bin", "PKG_CONFIG_PATH": "lib/pkgconfig", "CMAKE_PREFIX_PATH": ""}
_MOST_NAMED = 6


class Module:
    """One stand-in, as it is found in the image."""

    def __init__(self, module, described):
        self.module, self.name, self.wanted = module, described["name"], described["version"]
        self.described, self.version = described, described["version"]
        self.prefix = FOLDER / "software" / module
        self.paths = []
        """Each variable to which it adds, with the folder."""
        self.used = []
        self.lacks = []

    def install(self):
        one = self.described
        self.prefix.mkdir(parents=True, exist_ok=True)
        if one.get("conda"):
            self._from_conda(Path(one["folder"]))
        elif one.get("packages"):
            self._from_debian()
        if one.get("folder") and (one["from_pypi"] or self.name == "Python"):
            self._from_pypi(Path(one["folder"]))
        self.lacks += one.get("left_out", ())
        self.lacks += [names[0] for names in one.get("promises", ()) if not any(map(self._has, names))]
        self._write()

    def may_be_wanting_in(self, output):
        """Return whether a failure's `output` names something that it lacks."""
        words = (re.sub(r"^lib|\..*", "", Path(one).name).replace("::", "/") for one in self.lacks)
        text = _normal(output.replace("::", "/"))
        return any(
            re.search(rf"(?<![a-z])(?:lib|-l)?{re.escape(_normal(word))}(?![a-z])", text)
            for word in words
            if word
        )

    @property
    def is_older(self):
        """Whether its major version is below the one that was asked for."""
        has, wanted = (re.match(r"\d*", version)[0] for version in (self.version, self.wanted))
        return len(has) == len(wanted) and has < wanted

    def _has(self, path):
        # Debian leaves most static libraries out, and has its own place for what describes a library.
        return (
            path.endswith((".a", ".la", "/cmake", "/pkgconfig"))
            or "%(" in path
            or (self.prefix / path).exists()
        )

    def _from_conda(self, folder):
        name = self.described["conda"]
        records = (file.stem.rsplit("-", 2) for file in folder.glob("conda-meta/*.json"))
        self.version = next(version for package, version, _ in records if package == name)
        self.used.append(f"{name} {self.version} from conda-forge")
        if self.name == "Python":
            # Only its own files: its copies of OpenSSL and the like would hide the other stand-ins.
            for glob in (
                "bin/python*",
                "bin/pip*",
                "bin/wheel",
                "include/python*",
                "lib/python*",
                "lib/libpython*",
            ):
                for file in folder.glob(glob):
                    _link(self.prefix / file.relative_to(folder), file)
            self.paths += [("PYTHONPATH", SITE), ("PATH", self.prefix / "bin")]
        elif self.name == "Bazel":
            self._script(
                "bazel-batch", (_HERE / "conda-bazel.sh").read_text().replace("@PREFIX@", str(folder))
            )
            self._script("bazel", (_HERE / "eb_bazel.sh").read_text())
        else:
            self.prefix = folder
            self.paths += [(variable, folder / below) for variable, below in _PATHS_OF_ENVIRONMENT.items()]

    def _from_pypi(self, folder):
        infos = (info.stem.rpartition("-") for info in folder.glob("lib/python*/site-packages/*.dist-info"))
        found, wanted = {_normal(name): version for name, _, version in infos}, self.described["from_pypi"]
        had = {name: found[_normal(name)] for name in wanted if _normal(name) in found}
        self.lacks += [name for name in wanted if name not in had]
        same = [name for name, version in had.items() if _release(version) == _release(wanted[name])]
        named = [f"{name} {had[name]}" for name in same]
        if len(same) > _MOST_NAMED:
            named = [f"{len(same)} packages at their own versions"]
        named += [f"{name} {version} for {wanted[name]}" for name, version in had.items() if name not in same]
        if named:
            self.used.append(f"{', '.join(named)} from PyPI")
        if self.name == "Python":
            return
        if self.described["packages"]:
            for below in folder.glob("lib/python*"):
                _link(self.prefix / "lib" / below.name, below)
        else:
            self.prefix = folder
        self.paths += [("PYTHONPATH", site) for site in folder.glob("lib/python*/site-packages")]
        self.paths += [("PATH", folder / "bin"), ("CMAKE_PREFIX_PATH", folder)]
        if any(folder.glob("lib/python*/site-packages/*.pth")):
            self.paths.append(("EBPYTHONPREFIXES", folder))

    def _from_debian(self):
        one, prefix, triplet = self.described, self.prefix, os.environ["LAB_TRIPLET"]
        packages = one["packages"]
        for name, target in one["links"].items():
            _link(prefix / name, target.replace("$TRIPLET", triplet))
        for name, words in one["commands"].items():
            self._script(name, f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        # Only its own files: all of /usr/lib would hide a library that was built from its easyconfig.
        own = re.compile(
            rf"/usr/(?:(bin)|(include)(?:/{triplet})?|(lib)(?:/{triplet})?)/(?!{triplet}$)([^/]+)"
        )
        files = _output("dpkg-query", "-L", *packages).splitlines()
        for found in map(own.fullmatch, files):
            if (
                found
                and found[4] not in ("cmake", "pkgconfig")
                and (not found[3] or found[4].startswith("lib") or triplet in found[0])
            ):
                _link(prefix / (found[1] or found[2] or found[3]) / found[4], found[0])
        _link(prefix / "share", "/usr/share")
        self._link_promised(files)
        if (prefix / "lib").is_dir():
            _link(prefix / "lib64", "lib")
        for name in (name for name in one["links"] if name.startswith("bin/")):
            _link(prefix / "commands" / Path(name).name, prefix / name)

        version = _output("dpkg-query", "-W", "-f", "${source:Upstream-Version}\n", packages[0])
        version = re.match(r"[\d.]*\d|\S*", version.rpartition("really")[2])[0]
        if self.name == "GCCcore":
            version = _output(one["commands"].get("gcc", ["gcc"])[0], "-dumpfullversion").strip()
            flags = dict.fromkeys(flag for words in one["commands"].values() for flag in words[1:])
            self.used.append(
                f"gcc-{version.partition('.')[0]} {version}" + (f" with {' '.join(flags)}" if flags else "")
            )
        else:
            more = [f"and {len(packages) - _MOST_NAMED} more"] * (len(packages) > _MOST_NAMED)
            self.used.append(", ".join([f"{packages[0]} {version}", *packages[1:_MOST_NAMED], *more]))
        self.version = version if len(packages) <= _MOST_NAMED else self.wanted

    def _link_promised(self, files):
        """Put what Debian keeps in another folder where the easyconfig has it, with the headers beside it."""
        by_name = {Path(file).name: Path(file) for file in reversed(files) if "/share/doc/" not in file}
        for path in (
            Path(names[0]) for names in self.described["promises"] if not any(map(self._has, names))
        ):
            if (file := by_name.get(path.name)) and file.is_file():
                for one in file.parent.iterdir() if path.parts[0] == "include" else [file]:
                    _link(self.prefix / path.parent / one.name, one)

    def _script(self, name, text):
        (file := self.prefix / "commands" / name).parent.mkdir(exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)
        _link(self.prefix / "bin" / name, file)

    def _write(self):
        lines = [f"depends_on({json.dumps(need)})" for need in self.described["loads"]]
        for variable, folder in (
            *((name, self.prefix / below) for name, below in _PATHS.items()),
            *self.paths,
        ):
            if folder.is_dir() or folder == SITE:
                lines.append(f"prepend_path({json.dumps(variable)}, {json.dumps(str(folder))})")
        name = self.name.upper().replace("+", "PLUS").replace("-", "MIN").replace(".", "")
        for variable, value in ((f"EBROOT{name}", str(self.prefix)), (f"EBVERSION{name}", self.version)):
            lines.append(f"setenv({json.dumps(variable)}, {json.dumps(value)})")
        file = MODULES / f"{self.module}.lua"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join(lines) + "\n")


def install(stand_ins):
    """Make the modules of `stand_ins`, name each substitution, and return those that are more than a name."""
    modules = [Module(*item) for item in stand_ins.items()]
    for one in modules:
        one.install()
        lacks = ", ".join(one.lacks[:_MOST_NAMED]) + " and more" * (len(one.lacks) > _MOST_NAMED)
        if one.used:
            tell(
                "substitute",
                f"{one.module} => {'; '.join(one.used)}" + (f"; without {lacks}" if lacks else ""),
            )
        if one.described.get("is_unknown"):
            report("unknown-dependency", one.module)
        if lacks:
            report("incomplete-stand-in", f"{one.module} lacks {lacks}")
    return [one for one in modules if one.used]


def is_installed(package):
    query = ["dpkg-query", "-W", "-f", "${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout.startswith("installed")


def _output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _normal(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def _release(version):
    return re.sub(r"(\.0+)+$", "", re.sub(r"\b0+(?=\d)", "", version))


def _link(path, target):
    if not os.path.lexists(path) and not any(one.is_symlink() for one in path.parents):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
