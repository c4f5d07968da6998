"""Ask Go, by `go list`."""

from .commands import answer_of, run
from .configured import Configured, Question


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
        details={"patterns": patterns, "manifests": [f"{one}/go.mod" for one in modules]},
    )
