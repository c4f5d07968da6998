"""`bisect`: the real command, with what it wrote in `bisect.json`."""

import json
from itertools import count

import pytest


@pytest.fixture
def bisect():
    numbers = count(1)

    def run(lab, original, *arguments, out=None):
        done = lab("bisect", original.folder, *arguments, "--out", out or f"bisect{next(numbers)}")
        stored = done.folder / "bisect.json"
        done.json = json.loads(stored.read_text()) if stored.exists() else {}
        done.culprits = [one["name"] for one in done.json.get("culprits", ())]
        return done

    return run
