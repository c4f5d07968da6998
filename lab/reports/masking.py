"""Mask secrets in what is published. This comes before any escaping or cutting, which would hide them."""

import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from lab.results.folder import Run
from lab.results.model import Results
from lab.system.text import printable

MASK = "***"

_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?|APIKEY|(?:^|_)(?:KEY|AUTH|PASS|PAT))(?:$|_)", re.I
)
# Each alternative starts with a letter, which lets the search skip ahead.
_TOKENS = re.compile(
    r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}"
    r"|gl(?:pat|dt|rt|rtr|cbt|ptt|oas|ft|imt|agent|soat)-[\w-]{16,}(?:\.[\w-]+)*"
    r"|A(?<!\wA)[KS]IA[A-Z0-9]{16}\b|xox[abeprs]-[\w-]{10,}|hf_[A-Za-z0-9]{30,}|npm_[A-Za-z0-9]{30,}"
    r"|pypi-Ag[\w-]{30,}|sk-(?<![\w-]sk-)[\w-]{32,}|AIza[\w-]{35}|eyJ(?<![\w-]eyJ)[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+"
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s*(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): .*))+"
    r"(?:\s*[A-Za-z0-9+/=]*\s*-----END [A-Z ]*PRIVATE KEY-----)?"
)
# In each of these the group stays, and the rest of the match is the secret.
_AFTER_PREFIX = (
    re.compile(r"(://[^\s/:@]*:)[^\s/]+(?=@)"),
    re.compile(r"(https?://)[^\s/:@]{16,}(?=[:@][^\s/]*(?<=@))"),
    re.compile(
        r"([?&](?:[\w-]*(?:token|signature|secret|password|credential)|sig|(?:api_?)?key)=)[^\s&'\"]+", re.I
    ),
    re.compile(
        r"((?:authorization: *(?:bearer|basic|token) +|(?:private|job)-token: *))[\w.~+/=-]{8,}", re.I
    ),
    re.compile(r"((?:TOKEN|SECRET|PASSWORD|PASSWD|API_KEY|ACCESS_KEY)=['\"]?)(?![$'\"])[^\s'\"]{4,}"),
    re.compile(r"(--(?:password|token)=)(?![$'\"])[^\s'\"]{4,}"),
)
# A quick test that spares most text all of those.
_MAY_HAVE_PREFIX = re.compile(r"=|://|[nN]:")


def secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _variables(run: Run) -> list[tuple[str, object]]:
    """Return the variables of the scenario, and those of its steps and checks from the run spec."""
    found: list[tuple[str, object]] = list(run.results.environment.items())

    def note(data: dict[str, Any]) -> dict[str, Any]:
        found.extend(data["env"].items() if isinstance(data.get("env"), dict) else ())
        return data

    if spec := run.file("recipe.json"):
        with suppress(ValueError):
            json.loads(spec.read_bytes(), object_hook=note)
    return found


class Masker:
    """Masks what is shaped like a secret, the values of secret-looking variables, and the home path."""

    def __init__(self, run: Run | None, known: Iterable[str] = ()) -> None:
        variables = [*os.environ.items(), *(_variables(run) if run else ())]
        named = [value for name, value in variables if isinstance(value, str) and secret_name(name)]
        # A short value, or a path to a key, would mask innocent text.
        values = {*known, *(value for value in named if len(value) >= 8 and value[0] not in "/$")}
        self.values = sorted(filter(None, values), key=len, reverse=True)
        homes = {str(Path.home()), str(Path.home().resolve())} - {"/"}
        self._homes = [re.compile(rf"(?<![\w.]{{3}}){re.escape(home)}(?![\w-])") for home in homes]

    def secrets(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, MASK)
        # The number of lines must not change: a record points at its first error by line.
        if "PRIVATE KEY" in text:
            text = _PRIVATE_KEY.sub(lambda key: MASK + "\n" * key[0].count("\n"), text)
        text = _TOKENS.sub(MASK, text)
        if _MAY_HAVE_PREFIX.search(text):
            for shape in _AFTER_PREFIX:
                text = shape.sub(rf"\1{MASK}", text)
        return text

    def finds_token(self, text: str) -> bool:
        """Return whether source code holds a secret. `PASSWORD=` does not count, as code is full of it."""
        return any(value in text for value in self.values) or bool(
            _TOKENS.search(text) or _PRIVATE_KEY.search(text)
        )

    def __call__(self, text: str) -> str:
        return self.keeping_controls(printable(text))

    def keeping_controls(self, text: str) -> str:
        """Mask `text` but keep its control characters, for text that is to be run and not shown."""
        text = self.secrets(text)
        for home in self._homes:
            text = home.sub("~", text)
        return text

    def results(self, results: Results) -> Results:
        environment = {
            name: MASK if value and secret_name(name) else value
            for name, value in results.environment.items()
        }
        masked: Results = each_text(replace(results, environment=environment), lru_cache(1 << 16)(self))
        return masked


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind)) if is_dataclass(kind) else ()


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """Return `value` with `change` applied to every string in it, so that no new field is forgotten."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, tuple | list):
        return type(value)(each_text(item, change) for item in value)
    if isinstance(value, dict):
        return {change(key): each_text(item, change) for key, item in value.items()}
    changed = {}
    for name in _field_names(value.__class__):
        if (old := getattr(value, name)) and (new := each_text(old, change)) != old:
            changed[name] = new
    return replace(value, **changed) if changed else value
