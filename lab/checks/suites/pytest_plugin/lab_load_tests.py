"""Runs inside the cell: collects the tests that a module adds by unittest's `load_tests` protocol.

pytest ignores that function, and so would pass without the doctests and generated tests that it returns.
"""

import sys
import unittest
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pytest


def pytest_pycollect_makeitem(collector: Any, name: str, obj: object) -> Any:
    if name == "load_tests" and callable(obj) and isinstance(collector, pytest.Module):
        return LoadedSuite.from_parent(collector, name=name)
    return None


def pytest_collection_modifyitems(items: "list[Any]") -> None:
    """Remove the loaded tests that pytest has also collected by itself."""
    collected = set()
    for item in items:
        if isinstance(item, pytest.Function):
            collected.add(_identity(item.cls, item.name) if item.cls else (item.module, item.name))
    items[:] = [item for item in items if collected.isdisjoint(getattr(item, "lab_duplicates", ()))]


def _identity(cls: type, method: str) -> "tuple[object, ...]":
    """Identify a test method by its file, since discovery may import that under a second module name."""
    return getattr(sys.modules.get(cls.__module__), "__file__", None), cls.__qualname__, method


def _flattened(suite: Any) -> "Iterator[Any]":
    if isinstance(suite, unittest.BaseTestSuite):
        for member in suite:
            yield from _flattened(member)
    elif suite is not None:
        yield suite


class LoadedSuite(pytest.Collector):
    """The suite that unittest's loader makes of a module."""

    def collect(self) -> "Iterator[Any]":
        module = self.parent.obj  # type: ignore[union-attr]
        tests = list(_flattened(unittest.TestLoader().loadTestsFromModule(module, pattern="test*.py")))
        instances = Counter(_identity(type(test), test._testMethodName) for test in tests)
        for test in tests:
            item = LoadedTest.from_parent(self, name=test.id())
            item.test, method = test, test._testMethodName
            # Several instances of one method differ in their parameters, which pytest's own instance lacks.
            if instances[_identity(type(test), method)] == 1:
                item.lab_duplicates = (_identity(type(test), method), (module, method))
            yield item


class LoadedTest(pytest.Item):
    """One test of a `LoadedSuite`."""

    test: Any
    lab_duplicates: "tuple[object, ...]" = ()
    """The method that pytest may collect too, and the module's function that it may wrap."""

    def runtest(self) -> None:
        result = _Result()
        # A suite also runs the set-up of the test's class and module.
        unittest.TestSuite([self.test]).run(result)
        if result.raised:
            raise result.raised[0]
        if result.unexpectedSuccesses:
            pytest.fail("Unexpected success", pytrace=False)
        if result.expectedFailures:
            pytest.xfail("expected failure")
        for test, reason in result.skipped:
            if getattr(test, "test_case", None) is not self.test:  # not only one of its subtests
                pytest.skip(reason)

    def reportinfo(self) -> Any:
        return self.fspath, 0, self.name


class _Result(unittest.TestResult):
    """Keeps a test's exceptions, of which unittest keeps only the text."""

    def __init__(self) -> None:
        super().__init__()
        self.raised: "list[BaseException]" = []  # noqa: UP037

    def addError(self, test: Any, err: Any) -> None:
        self.raised.append(err[1].with_traceback(err[2]))

    addFailure = addError

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            self.addError(test, err)
