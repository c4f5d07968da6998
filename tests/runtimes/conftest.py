import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # It takes KVM, which CI's machines need not have.
        if item.name == "test_the_machines_own_cpu_needs_no_emulator[vm]":
            item.add_marker(pytest.mark.heavy)
