"""The check kinds. To add one, write its file and list it here."""

from typing import Any

from lab.checks.binary import Binary
from lab.checks.compare import Compare
from lab.checks.kind import CheckKind
from lab.checks.memory import Memory
from lab.checks.pytest import Pytest
from lab.checks.run import RunCheck
from lab.checks.suite import Suite
from lab.checks.timing import Timing
from lab.checks.ulp import Ulp

_ALL: tuple[type[CheckKind[Any]], ...] = (RunCheck, Suite, Pytest, Ulp, Compare, Binary, Timing, Memory)
KINDS = {kind.key: kind for kind in _ALL}
