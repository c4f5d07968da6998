"""A command of rustc or rustdoc."""

import os
import re
from dataclasses import dataclass, replace

MARK = "251"
"""The number of codegen units by which the lab has Cargo mark what is built for the build's own use."""
_TAKES_VALUE = re.compile(
    r"-[CLlo]|--(?:codegen|extern|target|crate-name|crate-type|out-dir|emit|print|cap-lints|error-format|json"
    r"|cfg|check-cfg|edition|sysroot|test-args|test-run-directory)"
)


@dataclass(frozen=True)
class Command:
    """Its options, each with its value, and the folder and variables that it runs with."""

    options: list[list[str]]
    cwd: str
    env: dict[str, str]

    @classmethod
    def parse(cls, words: list[str]) -> "Command":
        options, rest = [], iter(_without_files(words))
        for word in rest:
            name, value = (word[:2], word[2:]) if re.match("-[CLl].", word) else word.partition("=")[::2]
            is_known = _TAKES_VALUE.fullmatch(name)
            name = "-C" if name == "--codegen" else name
            options.append([name, value or next(rest, "")] if is_known else [word])
        return cls(options, os.getcwd(), dict(os.environ))

    @property
    def words(self) -> list[str]:
        return [word for option in self.options for word in option]

    def has(self, *names: str) -> bool:
        return any(option[0] in names for option in self.options)

    def values(self, name: str, start: str = "") -> list[str]:
        """Return what follows `start` in each value of the option `name` that begins so."""
        given = (option[1] for option in self.options if option[0] == name)
        return [value[len(start) :] for value in given if value.startswith(start)]

    def without(self, name: str, start: str = "") -> "Command":
        kept = [one for one in self.options if not (one[0] == name and one[-1].startswith(start))]
        return replace(self, options=kept)

    def adding(self, name: str, *values: str) -> "Command":
        return replace(self, options=[*self.options, *([name, value] for value in values)])

    @property
    def is_cargos(self) -> bool:
        """Whether it compiles one of Cargo's units, and is no question or probe."""
        return bool(self.values("-C", "metadata=") and self.values("--json") and self.has("--out-dir"))

    @property
    def root(self) -> str:
        """The crate's first file."""
        return os.path.join(self.cwd, next((one[0] for one in self.options if one[0].endswith(".rs")), ""))

    @property
    def folder(self) -> str:
        return os.path.join(self.cwd, self.values("--out-dir")[0])

    @property
    def stem(self) -> str:
        """What the names of its outputs have in common."""
        return "".join(self.values("--crate-name") + self.values("-C", "extra-filename="))

    @property
    def externs(self) -> list[str]:
        """The files of the crates that it uses."""
        return [value.partition("=")[2] for value in self.values("--extern") if "=" in value]

    def inputs(self) -> tuple[list[str], list[str]]:
        """Return the files and the names of the variables that it was seen to read."""
        with open(f"{self.folder}/{self.stem}.d", errors="surrogateescape") as file:
            text = file.read()
        paths = (path.replace("\\ ", " ") for path in re.findall(r"(?m)^([^#\n].*):$", text))
        return [os.path.join(self.cwd, path) for path in paths], re.findall(r"(?m)^# env-dep:([^=\n]+)", text)


def _without_files(words: list[str]) -> list[str]:
    """Return `words`, with each `@FILE` replaced by its lines."""
    found = []
    for word in words:
        if word.startswith("@") and os.path.isfile(word[1:]):
            with open(word[1:], errors="surrogateescape") as file:
                found += file.read().splitlines()
        else:
            found.append(word)
    return found
