"""What the names on a command line stand for."""

from collections.abc import Sequence
from pathlib import Path

from lab.errors import UsageError
from lab.projects import registry
from lab.projects.kind import Project
from lab.projects.registry import Named
from lab.scenario.load import Loaded, default_name, is_here, load, locate
from lab.scenario.model import Scenario
from lab.spec.request import Request

Subject = Loaded | Named | Path
"""What one run tests: a scenario, a project, or the path of a scenario that only a pull request has."""


def read(scenario: str | Subject, request: Request) -> Subject:
    """Load a scenario or recognise a project, unless that is done. Nothing is fetched."""
    if isinstance(scenario, Loaded | Named):
        return scenario
    if named := registry.recognise(str(scenario), request.kind):
        return named
    if request.kind:
        raise UsageError(f"--kind: {scenario} is no {request.kind} project")
    return Path(scenario) if request.pulls and not is_here(scenario) else load(locate(scenario))


def read_all(names: Sequence[str], request: Request) -> list[Subject]:
    """Return a subject for each run that `names` ask for, or raise one UsageError with all their problems."""
    if not names and request.pulls:
        return [Named(Project(title="pull-request"), registry.kind_named(request.kind))]
    subjects, problems = [], []
    for name in names:
        try:
            subjects.append(read(name, request))
        except UsageError as error:
            problems.append(str(error))
    if problems:
        raise UsageError("\n".join(problems))
    return registry.together(subjects)


def outline(subject: Subject) -> Scenario:
    """Return the scenario as it is here. Of one that is still to be fetched or made, there is just a name."""
    if isinstance(subject, Loaded):
        return subject.scenario
    return Scenario(name=subject.project.title if isinstance(subject, Named) else default_name(subject))
