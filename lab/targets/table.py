"""The table of CPUs: the built-in rows, the user's, and a scenario's own."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from lab.config.document import Document, Key
from lab.config.fields import Many, Size, Strict
from lab.config.places import config_folder
from lab.errors import unknown
from lab.targets.architectures import ARCHITECTURES, VECTOR_LENGTHS
from lab.targets.model import Arch, Target

Table = Mapping[str, Target]

# The built-in names of the first release. This never changes: a user's row may have had any other name first.
_RESERVED = re.compile(
    r"x86_64(/v[1-4])?|aarch64(/(cortex-a(53|72)|neoverse-(n1|v1|n2)|a64fx|sve(128|256|512|1024|2048)))?"
    r"|ppc64le|s390x|riscv64"
)


class Row(Strict):
    """A target as it is written in YAML."""

    name: str
    like: str | None = None
    arch: Arch | None = None
    qemu: str | None = None
    features: Many[str] = ()
    without: Many[str] = ()
    sve_bits: int | None = None
    sme_bits: int | None = None
    rvv_bits: int | None = None
    march: str = ""
    part: str | None = None
    aliases: Many[str] = ()
    page_size: Size | None = None
    cpus: Annotated[int, Field(ge=1, le=1024)] | None = None

    @property
    def is_definition(self) -> bool:
        """Whether the row defines a target. In a scenario, one with only a name selects targets."""
        return self.model_fields_set != {"name"}


class _TableFile(Strict):
    """The contents of table.yaml, or of a user's targets.yaml."""

    targets: Many[Row]


def make_target(row: Row, table: Table) -> Target:
    """Return the target that `row` defines. Raises ValueError if the row is invalid."""
    if not re.fullmatch(r"\w[\w.+-]*(/\w[\w.+-]*)?", row.name):
        raise ValueError(f"`{row.name}` is not a usable name; write it like aarch64/my-cpu")
    if (row.name in table and not _gives_way(table[row.name])) or row.name in ("x86_64", "aarch64"):
        raise ValueError(f"there is already a target `{row.name}`; choose another name")
    values: dict[str, Any] = {"features": (), "without": ()}
    if row.like is not None:
        parent = lookup(row.like, table)
        if parent is None:
            raise ValueError(unknown_target(row.like, table))
        # Real hardware is only ever the row that names its part number.
        values = parent.model_dump(exclude={"aliases", "part"})
    features = dict.fromkeys((*values["features"], *row.features))
    values |= row.model_dump(exclude_unset=True, exclude={"like", "without"})
    if not values.get("arch"):
        raise ValueError("add `like`, naming a target to start from, or `arch`")
    known = ARCHITECTURES[values["arch"]].features
    for feature in (*features, *row.without):
        if feature not in known:
            raise ValueError(unknown("feature", feature, known))
    values |= {"features": [name for name in features if name not in row.without], "known": known}
    # A row that names a QEMU model need not list all its features, so it rules out only `without`.
    if values["without"] is not None or "qemu" in row.model_fields_set:
        values["without"] = (
            *(name for name in values["without"] or () if name not in features),
            *row.without,
        )
    for feature in set(row.without) & set(map(str.lower, VECTOR_LENGTHS)):
        values[f"{feature}_bits"] = getattr(row, f"{feature}_bits")
    return Target(**values)


def extend(table: Table, rows: Iterable[tuple[Key, Row]], document: Document) -> Table:
    extended = dict(table)
    for key, row in rows:
        try:
            extended[row.name] = make_target(row, extended)
        except ValueError as error:
            document.problem(key, str(error))
    return extended


def _read(path: Path, table: Table) -> Table:
    document = Document(path)
    if written := document.validate(_TableFile):
        table = extend(table, ((("targets", i), row) for i, row in enumerate(written.targets)), document)
    document.finish()
    return table


@cache
def _built_in() -> Table:
    rows = _read(Path(__file__).with_name("table.yaml"), {})
    return {name: target.model_copy(update={"without": None}) for name, target in rows.items()}


@cache
def known_targets() -> Table:
    own = config_folder() / "targets.yaml"
    return _read(own, _built_in()) if own.exists() else _built_in()


def _gives_way(target: Target) -> bool:
    """Return whether a user's row may take the name or an alias of `target`."""
    return not _RESERVED.fullmatch(target.name) and target == _built_in().get(target.name)


def names(target: Target) -> tuple[str, ...]:
    """Return every name that a user may give for `target`."""
    short = (target.name.partition("/")[2], *target.aliases)
    return (target.name, *filter(None, short), *(f"{target.arch}/{alias}" for alias in target.aliases))


def lookup(name: str, table: Table) -> Target | None:
    """The row with this name or alias. A bare architecture gives its default CPU."""
    if name in ARCHITECTURES:
        name = ARCHITECTURES[name].default_target
    named = [target for target in table.values() if name in names(target)]
    return table.get(name) or (min(named, key=_gives_way) if named[1:] else next(iter(named), None))


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def matching(pattern: str, table: Table) -> list[Target]:
    if not is_glob(pattern):
        return [target] if (target := lookup(pattern, table)) else []
    return [t for t in table.values() if any(fnmatchcase(name, pattern) for name in names(t))]


def unknown_target(pattern: str, table: Table) -> str:
    if is_glob(pattern):
        return f"no target matches `{pattern}`; `lab targets` lists them"
    choices = [*ARCHITECTURES, *table, *(alias for target in table.values() for alias in target.aliases)]
    # Of two names that are equally close, one with the same digits in another order is the likelier.
    swapped = [name for name in choices if sorted(name) == sorted(pattern)]
    return unknown("target", pattern, swapped or choices)
