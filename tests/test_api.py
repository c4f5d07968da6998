"""What programs written against an earlier release rely on."""

from importlib import import_module

import pytest

from lab import api

FIRST_DEFINED_IN = {
    "Comparison": "results.replay",
    "Error": "errors",
    "LabError": "errors",
    "Options": "execute.workshop",
    "Progress": "progress",
    "Request": "resolve",
    "Run": "results.folder",
    "UsageError": "errors",
    "merge": "hosts.merge",
    "open_run": "runs",
    "render": "reports",
}


@pytest.mark.parametrize(("name", "module"), FIRST_DEFINED_IN.items())
def test_a_public_name_is_still_where_the_first_release_had_it(name, module):
    assert getattr(import_module(f"lab.{module}"), name) is getattr(api, name)
