"""Read a YAML file into plain values that remember their lines, and collect what is wrong with it."""

import re
from collections.abc import Iterator
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from lab.errors import UsageError, unknown
from lab.system.text import decode

MAX_BYTES = 1 << 20
MAX_DEPTH = 40
MAX_VALUES = 200_000

Key = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "string_type": "text",
    "dict_type": "a mapping of `key: value`",
    "model_type": "a mapping of `key: value`",
    "tuple_type": "a list",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
}


class _TooDeep(Exception):
    """The YAML is nested too deeply. The argument is the line's number."""


class _ShallowLoader(yaml.SafeLoader):
    """A loader that limits nesting, since PyYAML's composer recurses without a limit."""

    depth = 0

    def get_event(self) -> Any:
        event = super().get_event()  # type: ignore[no-untyped-call]
        self.depth += isinstance(event, yaml.CollectionStartEvent)
        self.depth -= isinstance(event, yaml.CollectionEndEvent)
        if self.depth > MAX_DEPTH:
            raise _TooDeep(event.start_mark.line + 1)
        return event


class Document:
    """A YAML file and its problems. Each scalar in `data` is text or None, for a model to convert."""

    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path = path
        self._lines: dict[Key, int] = {}
        self._moved: dict[Key, Key] = {}
        self._problems: list[tuple[int, str]] = []
        self._values = 0
        text = self._read() if text is None else text
        try:
            node = yaml.compose(text, _ShallowLoader)
        except _TooDeep as error:
            raise self._error(error.args[0], f"nested more than {MAX_DEPTH} deep; flatten it") from None
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error, text) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise self._error(line, "there is a control character here; remove it") from None
        if node is None:
            raise self._error(1, "the file is empty", "`lab init` writes a scenario to start from.")
        self.data = self._convert(node, ())

    def _error(self, line: int, message: str, hint: str | None = None) -> UsageError:
        return UsageError(f"{self.path}:{line}: {message}", hint=hint)

    def stands_at(self, key: Key, written: Key) -> None:
        """Have problems below `key` reported at `written`, from where the value has been moved."""
        self._moved[key] = written

    def _as_written(self, key: Key) -> Key:
        moves = ((*old, *key[len(new) :]) for new, old in self._moved.items() if key[: len(new)] == new)
        return next(moves, key)

    def problem(self, key: Key, message: str) -> None:
        key = self._as_written(key)
        known = next(key[:n] for n in range(len(key), -1, -1) if n == 0 or key[:n] in self._lines)
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
        self._problems.append((self._lines.get(known, 1), f"{name}: {message}" if name else message))

    def finish(self) -> None:
        """Raise all the problems at once."""
        if self._problems:
            raise self._all_problems()

    def fatal(self, key: Key, message: str) -> UsageError:
        """Return the error for a problem after which nothing more can be checked."""
        self.problem(key, message)
        return self._all_problems()

    def _all_problems(self) -> UsageError:
        ordered = sorted(dict.fromkeys(self._problems), key=lambda problem: problem[0])
        return UsageError("\n".join(f"{self.path}:{line}: {text}" for line, text in ordered))

    def validate(self, model: type[Model]) -> Model | None:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            for detail in error.errors():
                self.problem(self._written_key(self._as_written(detail["loc"])), _explain(model, detail))
            return None

    def _written_key(self, location: Key) -> Key:
        """Drop the steps that a short form leaves out, such as the [0] of a single value."""
        key: Key = ()
        for position, part in enumerate(location):
            last = position == len(location) - 1
            if (*key, part) in self._lines or (last and isinstance(part, str) and part != "[key]"):
                key = (*key, part)
        return key

    def _read(self) -> str:
        try:
            with self.path.open("rb") as file:
                raw = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise UsageError(f"{self.path}: {error.strerror}") from None
        if len(raw) > MAX_BYTES:
            raise UsageError(
                f"{self.path}: larger than 1 MiB; move long scripts and data into a `path` source"
            )
        try:
            return decode(raw).replace("\r\n", "\n").replace("\r", "\n")
        except UnicodeDecodeError as error:
            line = raw.count(b"\n", 0, error.start) + 1
            raise self._error(line, "this is not UTF-8; save the file as UTF-8") from None

    def _syntax_error(self, error: yaml.MarkedYAMLError, text: str) -> UsageError:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        written = "".join(text.split("\n")[line - 1 : line])
        if "\t" in written:
            return self._error(line, "there is a tab here, and YAML takes only spaces; replace it")
        # A no-break space after a key turns its line into text, and YAML complains only of a later line.
        for number, one in list(enumerate(text.split("\n"), 1))[:line]:
            if re.search(r"^ *\xa0|^[^#\"']*?[:-]\xa0", one) or (number == line and "\xa0" in one):
                return self._error(number, "there is a no-break space here; replace it with a space")
        start = f" (from line {error.context_mark.line + 1})" if error.context_mark else ""
        context = f"{error.context}{start}, " if error.context else ""
        hint = "Check the indentation, and quote a value that starts with * [ { or holds `: `."
        return self._error(line, f"not valid YAML: {context}{error.problem}", hint)

    def _convert(self, node: yaml.Node, key: Key) -> Any:
        line = node.start_mark.line + 1
        self._lines.setdefault(key, line)
        self._count(line, len(key))
        if node.tag.startswith("!"):
            self.problem(key, f"YAML reads `{node.tag}` as a tag and drops it; put the value in quotes")
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*key, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            values = {}
            for name, (name_node, value) in dict(self._entries(node, key, 0)).items():
                self._lines[(*key, name)] = name_node.start_mark.line + 1
                values[name] = self._convert(value, (*key, name))
            return values
        if "\0" in node.value:
            self.problem(key, "holds a NUL character; remove it")
        return None if node.tag.endswith(":null") else node.value

    def _count(self, line: int, depth: int) -> None:
        self._values += 1
        if self._values > MAX_VALUES or depth > MAX_DEPTH:
            raise UsageError(
                f"{self.path}:{line}: aliases expand to more than {MAX_VALUES} values or {MAX_DEPTH} levels; "
                "use fewer aliases, and none inside its own anchor"
            )

    def _entries(
        self, node: yaml.MappingNode, key: Key, depth: int
    ) -> Iterator[tuple[str, tuple[yaml.Node, yaml.Node]]]:
        """Yield a mapping's entries, merged ones first, so that the later of two wins."""
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for name, value in node.value:
            line = name.start_mark.line + 1
            self._count(line, depth)
            if name.tag.endswith(":merge"):
                for merged in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                    if isinstance(merged, yaml.MappingNode):
                        yield from self._entries(merged, key, depth + 1)
                    else:
                        self._problems.append((line, "`<<` needs a mapping, such as `<<: *defaults`"))
            elif not isinstance(name, yaml.ScalarNode):
                self._problems.append((line, "a key must be plain text; quote a value that holds { }"))
            elif name.value in own:
                first = own[name.value][0].start_mark.line + 1
                message = f"duplicate key `{name.value}`, first on line {first}; remove one"
                self._problems.append((line, message))
            else:
                own[name.value] = (name, value)
        yield from own.items()


def _explain(model: type[BaseModel], detail: ErrorDetails) -> str:
    kind, given = detail["type"], detail["input"]
    if kind == "extra_forbidden":
        return unknown("key", str(detail["loc"][-1]), _keys_at(model, detail["loc"][:-1]))
    if kind == "missing":
        return "this key is required; add it"
    if kind == "literal_error" and isinstance(given, str):
        return unknown("value", given, detail["ctx"]["expected"].split("'")[1::2])
    if kind in _EXPECTED:
        found = {list: "a list", dict: "a mapping", type(None): "nothing"}.get(type(given), f"`{given}`")
        quote = "; if it is text, put it in quotes" if kind == "string_type" and given is not None else ""
        return f"expected {_EXPECTED[kind]}, found {found}{quote}"
    if kind == "string_pattern_mismatch":
        example = "`sleef` or `sleef=3.9.0-1`" if detail["loc"][-1] == "debian" else "a letter or digit first"
        return f"`{given}` is not a package's name; write it like {example}"
    return detail["msg"].removeprefix("Value error, ").replace("Input should", "should")


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if get_origin(annotation) in (Annotated, Union, UnionType, tuple, dict):
        for argument in get_args(annotation):
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation


def _keys_at(model: type[BaseModel], location: Key) -> list[str]:
    """Return the keys of the mapping at `location`, passing over list indexes and users' own names."""
    fields = list(model.model_fields.items())
    for part in location:
        named = (field for name, field in fields if part == (field.alias or name))
        models = (one for field in named for one in _models_in(field.annotation))
        fields = [item for one in models for item in one.model_fields.items()] or fields
    return list(dict.fromkeys(field.alias or name for name, field in fields))
