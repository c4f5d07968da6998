"""Runs inside the cell, in whichever Python the image has: tells the lab of each test as it starts and ends.

Events are lines of JSON, written at once, so that those before a crash are not lost.
"""

import json
import os
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from subprocess import CalledProcessError
from typing import Any

import pytest

# Taken out of the environment, so that a pytest started by a test doesn't report as this one.
_REPORT = os.environ.pop("LAB_PYTEST_REPORT", None)
_NAMES = os.environ.get("LAB_PYTEST_NAMES")
_SLOWDOWN = int(os.environ.get("LAB_PYTEST_SLOWDOWN", "0"))
_WORST_FIRST = ["failed", "xfailed", "skipped", "passed"]
_collected: "Counter[str]" = Counter()
# Tests patch these, and the patch may still be in place when their result is told.
_write, _getpid, _dumps = os.write, os.getpid, json.dumps


def pytest_configure(config: Any) -> None:
    if _REPORT:
        config.pluginmanager.register(Reporter(os.path.join(os.environ["OUT"], _REPORT)), "lab-reporter")
    if _SLOWDOWN:
        config.pluginmanager.register(Patience(), "lab-patience")


def pytest_itemcollected(item: Any) -> None:
    """Number the tests that share an id, as those of like-named files outside the root folder do."""
    _collected[item.nodeid] += 1
    if _collected[item.nodeid] > 1:
        item.lab_name = f"{item.nodeid} #{_collected[item.nodeid]}"


def _name(item: Any) -> str:
    return str(getattr(item, "lab_name", item.nodeid))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: Any, items: "list[Any]") -> None:
    if _NAMES:
        with open(_NAMES) as file:
            wanted = set(json.load(file))
        config.hook.pytest_deselected(items=[item for item in items if _name(item) not in wanted])
        items[:] = [item for item in items if _name(item) in wanted]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call: Any) -> "Generator[None, Any, None]":
    """Add the last line of a child that failed, since the exception tells only its status."""
    report = (yield).get_result()
    error = call.excinfo and call.excinfo.value
    if isinstance(error, CalledProcessError):
        said = error.stderr or error.output or report.capstderr or report.capstdout
        text = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
        report.lab_child = text.strip().rpartition("\n")[2][:160]


class Patience:
    """Keeps the emulator's slowness from failing tests that have time limits of their own."""

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: Any, settings: Any) -> Any:
        longer = settings._replace(timeout=_SLOWDOWN * settings.timeout)
        return sys.modules["pytest_timeout"].pytest_timeout_set_timer(item, longer)

    def pytest_runtest_setup(self, item: Any) -> None:
        test: Any = getattr(item, "function", None)
        own = getattr(test, "_hypothesis_internal_use_settings", None)
        if own is not None:
            hypothesis: Any = sys.modules["hypothesis"]
            excused = [*own.suppress_health_check, hypothesis.HealthCheck.too_slow]
            patient = hypothesis.settings(own, deadline=None, suppress_health_check=excused)
            test._hypothesis_internal_use_settings = patient


class Reporter:
    """Writes an event for each test that is listed, starts or ends."""

    def __init__(self, stem: str) -> None:
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND
        self.events = os.open(stem + ".jsonl", flags, 0o644)
        self.stderr = os.open(stem + ".stderr", flags, 0o644)
        self.pid = os.getpid()
        self.reports: "dict[str, list[Any]]" = {}  # noqa: UP037
        self.running: "dict[str, str]" = {}  # noqa: UP037

    def tell(self, event: str, **fields: str) -> None:
        if _getpid() == self.pid:  # not from a child that a test forked
            _write(self.events, (_dumps(dict(fields, event=event)) + "\n").encode())

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.tell("collected", name=report.nodeid or "collection", **_describe(report))

    def pytest_collection_finish(self, session: Any) -> None:
        for item in session.items:
            self.tell("listed", name=_name(item))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> "Iterator[None]":
        self.running = {item.nodeid: _name(item)}
        yield

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.tell("started", name=self.running.get(nodeid, nodeid))

    def pytest_runtest_logreport(self, report: Any) -> None:
        reports = self.reports.setdefault(report.nodeid, [])
        reports.append(report)
        if report.when in ("setup", "call"):
            return
        del self.reports[report.nodeid]
        # A skipped subtest doesn't make its test a skipped one.
        own = [one for one in reports if one.failed or not hasattr(one, "context")]
        fields = min(map(_describe, own), key=lambda one: _WORST_FIRST.index(one["outcome"]))
        if fields["outcome"] == "passed" and not any(one.when == "call" for one in reports):
            fields = {"outcome": "skipped", "reason": "set up, but not run"}
        milliseconds = round(1000 * sum(getattr(one, "duration", 0) for one in own))
        self.tell(
            "result", name=self.running.get(report.nodeid, report.nodeid), ms=str(milliseconds), **fields
        )

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> "Iterator[None]":
        """Keep standard error in a file: a crash loses what pytest captured, and the reason with it."""
        if any(name.startswith("capfd") for name in getattr(item, "fixturenames", ())):
            yield
            return
        captured = os.dup(2)
        os.dup2(self.stderr, 2)
        yield
        os.dup2(captured, 2)
        os.close(captured)
        offset = 0
        while True:
            data = os.pread(self.stderr, 1 << 16, offset)
            if not data:
                break
            offset += _write(2, data)
        os.ftruncate(self.stderr, 0)

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        self.tell("finished", status=str(int(exitstatus)))


def _describe(report: Any) -> "dict[str, str]":
    if report.passed:
        return {"outcome": "passed"}
    if hasattr(report, "wasxfail") and not report.failed:
        return {"outcome": "xfailed", "reason": str(report.wasxfail)[:500]}
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, (tuple, list)) else ""
        return {"outcome": "skipped", "reason": str(reason).replace("Skipped: ", "", 1)[:500]}
    message = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
    output = report.longreprtext[-20000:] + "\n" + report.capstderr[-4000:]
    child = getattr(report, "lab_child", "")
    return {"outcome": "failed", "reason": str(message)[:500], "output": output, "child": child}
