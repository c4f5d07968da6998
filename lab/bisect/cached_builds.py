"""What a search takes from builds that are already in the cache: their objects, and which files they read."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lab.bisect.dependencies import Dependencies
from lab.bisect.start import Start
from lab.cache.store import Cache
from lab.execute.build_keys import BuildInputs
from lab.execute.session import Session
from lab.plan.model import BuildPlan
from lab.spec.model import RunSpec
from lab.system.files import files_in, walk

# Those of Ninja, of GCC's -MD and of Automake.
_DEPENDENCY_FILES = (".ninja_deps", ".d", ".Po", ".Plo")
_PATH = re.compile(rb"[\w./+-]{3,}+")


def dependencies(session: Session, spec: RunSpec, source: str) -> Dependencies:
    """Return what the dependency files list, in those builds of `source` whose folders are cached."""
    paths: set[bytes] = set()
    for inputs in _builds(session, spec):
        if source in inputs.plan.build.sources and (made := inputs.cached()):
            for entry in walk(made):
                if entry.name.endswith(_DEPENDENCY_FILES) and entry.is_file(follow_symlinks=False):
                    paths.update(_PATH.findall(Path(entry).read_bytes()))
    return Dependencies(path.decode() for path in paths)


def inherit_objects(start: Start, search: str) -> None:
    """Give the steps of `search` what the run's patched side compiled.

    They get a copy, since a commit that the run never built must not write to the run's own ccache.
    """
    spec = start.candidate("", start.side).spec
    assert spec
    for inputs in _builds(start.session, spec):
        contexts = (replace(inputs.context, spec=start.spec), replace(inputs.context, search=search))
        of_run, of_search = (replace(inputs, context=context).ccache_keys()[-1] for context in contexts)
        if of_run != of_search:
            _copy_objects(start.session.cache.job_cache, of_run, of_search)


def _copy_objects(cache: Cache, old_key: str, new_key: str) -> None:
    with cache.locked(f"ccache-{new_key}"), cache.locked(f"ccache-{old_key}"):
        old, new = cache.claim("ccache", old_key) / "changes", cache.working_folder("ccache", new_key)
        if (new / "changes").exists() or not old.is_dir():
            return
        copy = cache.new_folder()
        for name, entry in files_in(old).items():
            if name.startswith("ccache/") and entry.is_file(follow_symlinks=False):
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(entry, copy / name)
        copy.rename(new / "changes")


def _builds(session: Session, spec: RunSpec) -> Iterator[BuildInputs]:
    found: dict[BuildPlan, BuildInputs] = {}
    with session.cache.scratch() as scratch, session.context(spec, scratch) as context:
        for plan in session.plan(spec).builds.values():
            needs = [found[need].clean_key() for need in plan.needs]
            found[plan] = BuildInputs(context, plan, context.image(plan.image), needs)
            yield found[plan]
