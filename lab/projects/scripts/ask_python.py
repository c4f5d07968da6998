"""Ask a Python project's build backend, by the hooks of PEP 517."""

import json
import os
from pathlib import Path

from .commands import find_backends_programs, run, text_of
from .configured import Configured, Question

_SAID = Path("/tmp/hooks.json")


def ask(question: Question) -> Configured:
    find_backends_programs()
    hooks = Path(__file__).with_name("call_hooks.py")
    ran = run(os.environ["PYTHON"], "-I", hooks, json.dumps(question.settings), _SAID, cwd=question.source)
    return Configured(ran.ok, ran.output, details=json.loads(text_of(_SAID) or "{}"))
