"""Go modules, and the modules that they depend on."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from lab.images.toolchains import numbers
from lab.projects.build_system import BuildSystem, Part, command, left_out_modules, text_of, users_words
from lab.projects.make import COPY
from lab.projects.package_manager import PackageManager, UserSettings, mounted
from lab.projects.survey import Question, Survey, Surveyor, Tooling
from lab.sources.model import Source
from lab.toolchains.languages import go

_MANIFESTS = ("go.work", "go.mod")
_OLDEST = "1.20"
"""The first whose test programs mark their lines. A later Go builds a module as its `go` line says."""


class Modules(PackageManager):
    """The `go` command, as the fetcher of modules."""

    name = "go"
    family = go.Go.family
    manifests = _MANIFESTS
    pinning_files = ("*/go.mod", "*/go.sum", "*/go.work", "*/go.work.sum", "*/vendor/modules.txt")

    def user_settings(self) -> UserSettings:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        written = re.findall(
            r"(?m)^GOPROXY=(.*)", text_of(Path(os.environ.get("GOENV") or config / "go/env"))
        )
        proxies, folders = [], list[Path]()
        for proxy in map(str.strip, re.split("[,|]", os.environ.get("GOPROXY") or "".join(written[-1:]))):
            if proxy.startswith("file://") and (folder := Path(unquote(proxy[7:]))).is_dir():
                proxies.append(f"file://{mounted(len(folders))}")
                folders.append(folder)
            elif proxy not in ("", "direct", "off"):
                proxies.append(proxy if "://" in proxy else f"https://{proxy}")
        return UserSettings({"proxies": proxies or ["https://proxy.golang.org"]}, tuple(folders))


class Go(BuildSystem):
    """A module or a workspace of Go."""

    name = "go"
    markers = build_files = _MANIFESTS
    manager = Modules()
    test_formats = {r"go test\b": "go"}  # noqa: RUF012

    def tooling(self, surveyor: Surveyor) -> Tooling:
        folder = surveyor.folder
        manifest = next((name for name in _MANIFESTS if (folder / name).is_file()), "go.mod")
        versions = dict(
            re.findall(r"(?m)^\s*(go|toolchain)\s+(?:go)?(\d+(?:\.\d+){1,2})", text_of(folder / manifest))
        )
        # As for Go itself, both lines give the oldest toolchain that will do.
        least = max([*versions.values(), _OLDEST], key=numbers)
        path = Path("project", surveyor.within, manifest)
        return Tooling(
            toolchains=(f"go-{least}+",),
            sources={"modules": Source(dependencies_of=str(path))},
            placing=("cp -R $SRC/modules/tree/. $SRC/project",),
            env={"GOENV": "$SRC/modules/env"},
        )

    def survey(self, surveyor: Surveyor) -> Survey:
        return surveyor.survey(Question(self.name, tooling=self.tooling(surveyor)))

    def part(self, survey: Survey, surveyor: Surveyor) -> Part:
        said = survey.answer.details
        given = users_words(surveyor, self)
        names_packages = any(word.startswith(".") for word in given)
        words = [*given, *(() if names_packages else said.get("patterns", ["./..."]))]
        # `go test` compiles and vets the packages without tests too.
        steps = {"copy": COPY, "compile": surveyor.inside(command("lab-go-tests build -p $JOBS", words))}
        check = {"suite": {"run": "lab-go-tests run", "format": "go", "no_tests": "skipped"}}
        return Part(
            steps=steps,
            checks=(check,),
            tooling=self.tooling(surveyor),
            notes=left_out_modules(surveyor, "go.mod", said.get("manifests")),
        )
