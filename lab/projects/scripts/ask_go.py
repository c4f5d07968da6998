"""Ask Go, by `go list`."""

import re
from pathlib import Path

from .commands import answer_of, run, text_of
from .configured import Configured, Question

_NOT_CHOSEN = r"ignore|unix|cgo|race|[am]san|gc|gccgo|go1\..*|goexperiment\..*"


def ask(question: Question) -> Configured:
    if not (ran := run("go", "list", "-m", cwd=question.source)).ok:
        return Configured(False, ran.output)
    modules = answer_of("go", "list", "-m", "-f", "{{.Dir}}", cwd=question.source).splitlines()
    # A pattern does not reach into another module of the workspace.
    below = [
        one.replace(str(question.source), ".", 1) for one in modules if one.startswith(str(question.source))
    ]
    patterns = [f"{one}/..." for one in below or ["."]]
    form = "{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}"
    tests = answer_of("go", "list", "-e", "-f", form, *patterns, cwd=question.source).split()
    return Configured(
        True,
        "",
        tests=tests,
        details={
            "patterns": patterns,
            "manifests": [f"{one}/go.mod" for one in modules],
            "left_off": _tags(question.source, patterns),
        },
    )


def _tags(source: Path, patterns: list[str]) -> list[str]:
    """Return the options for the build tags that would bring more files of tests."""
    form = '{{range .IgnoredGoFiles}}{{$.Dir}}/{{.}}{{"\\n"}}{{end}}'
    files = answer_of("go", "list", "-e", "-f", form, *patterns, cwd=source).splitlines()
    texts = (text_of(Path(file)) for file in files if file.endswith("_test.go"))
    conditions = " ".join(line for text in texts for line in re.findall(r"(?m)^//go:build (.*)", text))
    if not (tags := re.findall(r"(?<![!\w.])[\w.]+", conditions)):
        return []
    platforms = re.findall(r"\w+", answer_of("go", "tool", "dist", "list"))
    own = {
        tag for tag in tags if tag.partition(".")[0] not in platforms and not re.fullmatch(_NOT_CHOSEN, tag)
    }
    return [f"--build-option=-tags={tag}" for tag in sorted(own)]
