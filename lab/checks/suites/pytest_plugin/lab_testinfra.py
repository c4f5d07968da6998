"""Runs inside the cell: testinfra's `host` fixture, bound to the cell and to nothing else.

This Python is itself in the cell, so testinfra's local backend is the cell. It stands in for testinfra's own
plug-in, whose options and `testinfra_hosts` would choose another machine.
"""

from typing import Any

import pytest
import testinfra
import testinfra.backend

_REFUSAL = "`host` is the lab's cell, and can't be pointed at {}"
_backend_class = testinfra.backend.get_backend_class


def _only_local(connection: str) -> Any:
    if connection != "local":
        raise RuntimeError(_REFUSAL.format(f"a `{connection}` connection"))
    return _backend_class(connection)


testinfra.backend.get_backend_class = _only_local


@pytest.fixture(scope="module")
def host(request: Any) -> Any:
    """The cell that this check runs in."""
    others = [name for name in getattr(request.module, "testinfra_hosts", ()) if name != "local://"]
    if others:
        pytest.fail(_REFUSAL.format(others[0]) + "; remove `testinfra_hosts`", pytrace=False)
    return testinfra.get_host("local://")
