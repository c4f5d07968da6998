"""Read a Dockerfile. The lab builds it itself, so it needs no engine and is the same in every runtime."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from dockerfile_parse import DockerfileParser
from dockerfile_parse.util import WordSplitter, extract_key_values

from lab.errors import UsageError, unknown

# These describe a container's start, and the lab starts its own commands.
_IGNORED = {"CMD", "ENTRYPOINT", "EXPOSE", "HEALTHCHECK", "LABEL", "MAINTAINER", "ONBUILD", "STOPSIGNAL"}
_IGNORED |= {"USER", "VOLUME", "COMMENT"}
_COPYING = ("from", "chown", "chmod", "link")
_OPTIONS = {"FROM": ("platform",), "COPY": _COPYING, "ADD": _COPYING, "RUN": ("mount",)}
_OPTIONS |= dict.fromkeys(("ARG", "ENV", "SHELL", "WORKDIR"), ())
_DEFAULT = re.compile(r"\$\{(\w+):([-+])([^{}]*)\}")
_HEREDOC = re.compile(r"(?<!<)<<-?[\"']?[A-Za-z_]\w*[\"']?(\s|$)")
_ELSEWHERE = "Build it with Docker, and name the archive that `docker save` writes."


@dataclass(frozen=True)
class Instruction:
    """One Dockerfile instruction: its keyword, options, remaining text, and FILE:LINE."""

    word: str
    options: Mapping[str, str]
    text: str
    place: str

    def problem(self, message: str, hint: str | None = None) -> UsageError:
        return UsageError(f"{self.place}: {message}", hint=hint)

    def as_list(self) -> list[str] | None:
        with suppress(ValueError):
            if isinstance(items := json.loads(self.text), list):
                return [str(item) for item in items]
        return None

    def words(self, variables: Mapping[str, str]) -> list[str]:
        if (items := self.as_list()) is not None:
            return [expand(item, variables) for item in items]
        return list(WordSplitter(_with_defaults(self.text, variables), envs=variables).split())

    def assignments(self, variables: Mapping[str, str]) -> dict[str, str]:
        try:
            return dict(extract_key_values(True, {}, variables, _with_defaults(self.text, variables)))
        except (ValueError, IndexError):
            raise self.problem(f"write it like {self.word} NAME=value") from None

    def arguments(self, variables: Mapping[str, str], outer: Mapping[str, str]) -> dict[str, str]:
        """Return what an ARG sets. One with no value takes that of the ARG before the first FROM."""
        pairs = (word.partition("=") for word in self.words(variables))
        return {name: value if equals else outer.get(name, "") for name, equals, value in pairs}


def _with_defaults(text: str, variables: Mapping[str, str]) -> str:
    def choose(match: re.Match[str]) -> str:
        is_set = bool(variables.get(match[1]))
        return match[3] if is_set == (match[2] == "+") else f"${{{match[1]}}}"

    return _DEFAULT.sub(choose, text)


def expand(text: str, variables: Mapping[str, str]) -> str:
    return str(WordSplitter(_with_defaults(text, variables), envs=variables).dequote())


@dataclass(frozen=True)
class Stage:
    """A FROM line's image and name, and the instructions that follow it."""

    parent: str
    name: str | None
    instructions: list[Instruction]


@dataclass(frozen=True)
class Dockerfile:
    """A parsed Dockerfile: the ARGs before its first FROM, and its stages."""

    arguments: Mapping[str, str]
    stages: list[Stage]

    def stage_before(self, name: str, index: int) -> int | None:
        found = (at for at, stage in enumerate(self.stages[:index]) if name.lower() in (stage.name, str(at)))
        return next(found, None)

    def parents(self) -> Iterator[str]:
        """Yield the images that it takes from a registry."""
        for index, stage in enumerate(self.stages):
            for name in (stage.parent, *(step.options.get("from") for step in stage.instructions)):
                if name and name != "scratch" and self.stage_before(name, index) is None:
                    yield name

    def copied(self) -> Iterator[str]:
        """Yield globs for what it copies from its folder. A variable matches anything."""
        for step in (step for stage in self.stages for step in stage.instructions):
            if step.word in ("COPY", "ADD") and "from" not in step.options:
                yield from step.words(dict.fromkeys(re.findall(r"\$\{?(\w+)", step.text), "*"))[:-1]


def _instructions(text: str, name: str) -> Iterator[Instruction]:
    for found in DockerfileParser(fileobj=io.BytesIO(text.encode())).structure:
        word, rest, options = found["instruction"], found["value"].strip(), {}
        if word in _IGNORED:
            continue
        while match := re.match(r"--([a-z-]+)(?:=(\S*))?\s+", rest):
            options[match[1]], rest = match[2] or "", rest[match.end() :]
            if match[1] == "mount" and "type=cache" not in match[0]:  # A cache only saves time.
                options[match[0].strip()[2:]] = ""
        step = Instruction(word, options, rest, f"{name}:{found['startline'] + 1}")
        if word not in _OPTIONS:
            raise step.problem(unknown("instruction", word, _OPTIONS))
        if refused := [option for option in options if option not in _OPTIONS[word]]:
            raise step.problem(f"the lab can't build {word} --{refused[0]}", _ELSEWHERE)
        if _HEREDOC.search(rest):
            raise step.problem("the lab can't build a here-document", _ELSEWHERE)
        if word == "ADD" and "://" in rest:
            raise step.problem("the lab can't ADD from an address", "Fetch it with RUN.")
        if word == "SHELL" and not step.as_list():
            raise step.problem('write it like SHELL ["bash", "-c"]')
        yield step


def parse(text: str, name: str) -> Dockerfile:
    arguments: dict[str, str] = {}
    stages: list[Stage] = []
    for step in _instructions(text, name):
        if step.word == "FROM":
            words = step.words(arguments)
            if len(words) != 1 and (len(words) != 3 or words[1].upper() != "AS"):
                raise step.problem("write it like FROM debian:13 AS name")
            stages.append(Stage(words[0], words[2].lower() if words[1:] else None, []))
        elif stages:
            stages[-1].instructions.append(step)
        elif step.word == "ARG":
            arguments |= step.arguments(arguments, {})
        else:
            raise step.problem(f"{step.word} comes before the first FROM")
    if not stages:
        raise UsageError(f"{name}: there is no FROM")
    return Dockerfile(arguments, stages)
