"""Configure a project, and write what its build system said to /out/answer.json."""

import json
import os
import re
import shutil
import sys
import time
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from .commands import text_of
from .configured import Question
from .try_sve import try_sve

_PKG_CONFIG_LOG = Path("/tmp/pkg-config.log")
_MOST_OUTPUT = 200_000


def main() -> None:
    given = json.loads(sys.argv[1])
    question = Question(**given | {"source": Path(given["source"])})
    os.environ["PKG_CONFIG_LOG"] = str(_PKG_CONFIG_LOG)
    began = time.time() - 1  # Files' times are coarser.
    result = import_module(f".ask_{question.kind}", __package__).ask(question)
    result.lacks += [
        ("pkg-config module", name) for name in re.findall(r"(?m)^(\S+) NOT-FOUND", text_of(_PKG_CONFIG_LOG))
    ]
    if "sve_files" in question.settings:
        result.details["sve"] = try_sve(question, began)
    result.output, result.switches = result.output[-_MOST_OUTPUT:], []
    Path("/out/answer.json").write_text(json.dumps(asdict(result)))
    # Only the answer is worth its room in the cache.
    for folder in (Path("/build"), *Path("/src").glob("*/.git")):
        shutil.rmtree(folder, ignore_errors=True)


main()
