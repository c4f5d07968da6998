"""The files that go with a comment: the full reports, and a masked bundle, all as text."""

import base64
import json
import re
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lab.cache.store import Cache
from lab.reports import html, markdown
from lab.reports.log_window import window
from lab.reports.masking import MASK, Masker, each_text, secret_name
from lab.results.folder import Run
from lab.results.model import RecordT, Results
from lab.runs import bundles
from lab.runs.private import Shareable, shareable
from lab.spec.model import SPEC_FILE, RunSpec

# Bytes. Above 10 MB a gist's file can only be had by cloning it, and base64 adds a third.
_LARGEST_FILE = 9_500_000
_LARGEST_BUNDLE = 7_000_000
_LARGEST_INPUTS = 10 * _LARGEST_BUNDLE
_LOG_BUDGET = 20_000_000
_LOG_CONTEXT = 1000


@dataclass(frozen=True)
class Attachments:
    """The files to upload with a comment, as text by name."""

    files: dict[str, str]
    no_bundle: str = ""
    """Why the bundle is not among them."""
    notice: str | None = None
    """Which of the user's files the bundle lacks."""


class _NoBundle(Exception):
    """The bundle can't be published. The message gives the reason."""


def bundle_name(results: Results) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", results.scenario.name).strip("-") + "-run.tar.gz"


def attachments(run: Run, include: Sequence[str], mask: Masker, cache: Cache, local: str) -> Attachments:
    """Build the masked reports and bundle. `local` names a run with no bundle."""
    files, why = {}, ""
    with cache.scratch() as scratch:
        shared = shareable(run, include, scratch) if run.file(SPEC_FILE) else None
        results = mask.results(shared.results if shared else run.results)
        reference = bundle_name(results)
        try:
            if shared is None:
                raise _NoBundle("the run has no recipe to replay")
            bundle = _bundle(run, replace(shared, results=results), mask, scratch)
            files[f"{reference}.base64"] = base64.encodebytes(bundle).decode()
        except _NoBundle as reason:
            reference, why = local, mask(str(reason))
    # A gist shows its files in the order of their names.
    report = markdown.compose(results, reference).encode(errors="replace")
    cut = "\n\n**The report is too long, and ends here.**\n" if len(report) > _LARGEST_FILE else ""
    reports = {"0-report.md": report[:_LARGEST_FILE].decode(errors="ignore") + cut}
    page, size = [], 0
    for piece in html.compose(run, results, mask, reference):
        page.append(piece)
        if (size := size + len(piece.encode(errors="replace"))) > _LARGEST_FILE:
            break
    else:
        reports["1-report.html"] = "".join(page)
    return Attachments(reports | files, why, shared.notice if shared and not why else None)


def _bundle(run: Run, shared: Shareable, mask: Masker, scratch: Path) -> bytes:
    """Return the masked bundle, without `$OUT`: that can't be masked, and a replay makes it again."""
    results, copy, inputs = shared.results, scratch / "run", _uploadable_inputs(shared, mask)
    plain = shared.spec.model_dump(mode="json", by_alias=True)
    masked = each_text(_without_secret_variables(plain), mask.keeping_controls)
    if json.dumps(masked).count(MASK) > json.dumps(plain).count(MASK):
        note = "Secrets in the scenario were masked for publishing, so a replay may differ."
        results = replace(results, notes=(*results.notes, note))

    logs = _Logs(run, mask, copy)
    builds = tuple(map(logs.copy_log, results.builds))
    # Failures get the room first.
    order = sorted(range(len(results.checks)), key=lambda index: results.checks[index].outcome == "passed")
    checks = {index: replace(logs.copy_log(results.checks[index]), out=None) for index in order}
    results = replace(results, builds=builds, checks=tuple(checks[n] for n in sorted(checks)))
    published = replace(shared, spec=RunSpec.model_validate(masked), results=results, inputs=inputs)
    bundles.pack(published, copy, scratch / "bundle", thin=True)
    if (scratch / "bundle").stat().st_size > _LARGEST_BUNDLE:
        raise _NoBundle(f"it is larger than {_LARGEST_BUNDLE // 10**6} MB")
    return (scratch / "bundle").read_bytes()


def _without_secret_variables(value: Any, variables: bool = False) -> Any:
    if isinstance(value, list):
        return [_without_secret_variables(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: MASK
        if variables and item and secret_name(key)
        else _without_secret_variables(item, key == "env")
        for key, item in value.items()
    }


def _uploadable_inputs(shared: Shareable, mask: Masker) -> dict[str, Path]:
    """Return the inputs that a replay can't download. They can't be masked, so a secret raises _NoBundle."""
    sources = {s.files: (name, s) for side_spec in shared.spec.sides for name, s in side_spec.sources.items()}
    size, inputs = 0, {}
    for name, source in sources.values():
        repository = (source.repository or "").removesuffix(".git")
        on_forge = any(pull.url.startswith(f"{repository}/") for pull in shared.results.pulls)
        if not source.place and not on_forge and not source.is_local:
            raise _NoBundle(f"the source `{name}` comes from a place that may be private")
        for sha256 in source.edits if source.place else source.files:
            if (file := shared.inputs.get(sha256)) is None:
                raise _NoBundle(f"the run has lost the source `{name}`")
            if sha256 in inputs:
                continue
            if (size := size + file.stat().st_size) > _LARGEST_INPUTS:
                raise _NoBundle(f"it is larger than {_LARGEST_BUNDLE // 10**6} MB")
            if not (on_forge and sha256 == source.sha256):
                for member, content in _members(file, name):
                    if mask.finds_token(content.decode(errors="replace")):
                        raise _NoBundle(f"`{member}` in the source `{name}` holds what looks like a secret")
            inputs[sha256] = file
    return inputs


def _members(file: Path, name: str) -> Iterator[tuple[str, bytes]]:
    if not tarfile.is_tarfile(file):
        if (content := file.read_bytes()).startswith(b"PK"):
            raise _NoBundle(f"the source `{name}` is a zip file, which is not searched for secrets")
        yield name, content
        return
    with tarfile.open(file) as tar:
        for member in tar:
            if member.size > _LARGEST_INPUTS:
                raise _NoBundle(f"`{member.name}` in the source `{name}` is too large to search for secrets")
            if member.isfile() and (opened := tar.extractfile(member)):
                yield member.name.removeprefix("tree/"), opened.read()


class _Logs:
    """Copies a run's logs into the published bundle, up to a total size."""

    def __init__(self, run: Run, mask: Masker, copy: Path) -> None:
        self._run, self._mask, self._copy = run, mask, copy
        self._room = _LOG_BUDGET
        self._error_lines: dict[str, int | None] = {}

    def copy_log(self, record: RecordT) -> RecordT:
        """Copy the record's log, masked and with its long middle cut, and point the record at the copy."""
        name = record.log
        if name not in self._error_lines and self._room > 0 and name and (file := self._run.file(name)):
            path = self._copy / name
            if ".." not in path.parts and path.is_relative_to(self._copy / "logs"):
                text, self._error_lines[name] = self._shortened(file, record.excerpt_line)
                path.parent.mkdir(parents=True, exist_ok=True)
                self._room -= path.write_text(text, encoding="utf-8")
        if name and name in self._error_lines:
            return replace(record, excerpt_line=self._error_lines[name])
        return replace(record, log=None, excerpt_line=None)

    def _shortened(self, file: Path, error: int | None) -> tuple[str, int | None]:
        lines: list[str] = []
        following, moved = 1, None
        for part in window(file, error, _LOG_CONTEXT, self._mask):
            if part.first > following:
                lines.append(f"[{part.first - following:,} lines were left out for publishing]")
            following = part.first + len(part.lines)
            if error and part.first <= error < following:
                moved = len(lines) + error - part.first + 1
            lines += part.lines
        return "".join(f"{line}\n" for line in lines), moved
