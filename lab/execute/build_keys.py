"""The keys under which a build and its objects are cached. A changed input must give another key."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from secrets import token_hex

from lab.checks.observer import Setup
from lab.execute.changed_code import build_setup
from lab.execute.context import RunContext
from lab.execute.options import granted_mounts
from lab.images.image import Image
from lab.plan.model import BuildPlan, is_for_target
from lab.projects import helpers
from lab.scenario.variables import assign
from lab.spec.model import RunSpec
from lab.system.digests import digest
from lab.system.files import walk
from lab.toolchains import ccache, environment

_MOST_MOUNTED_FILES = 20_000
# Raised when the same build would be made or surveyed differently, so that no older entry is used.
_VERSION = 1


@dataclass(frozen=True)
class BuildInputs:
    """All that one build is made from, and the cache keys that follow from it."""

    context: RunContext
    plan: BuildPlan
    image: Image
    needs: list[str]
    """The keys of the builds that it needs."""

    @cached_property
    def variables(self) -> dict[str, str]:
        """What the lab sets for its steps, before the scenario's own."""
        plan, prefix = self.plan, f"/prefix/{self.plan.id.name}"
        target = plan.cpu.target if plan.cpu else None
        env = environment.variables(self.image, is_for_target(plan.needs), target, self.context.spec.seed)
        del env["CCACHE_DISABLE"]
        own = dict.fromkeys(("PREFIX", environment.prefix_variable(plan.id.name)), prefix)
        return env | own | {"LAB_BUILD_CACHE": "/lab/cache", **self.setup.env}

    @property
    def title(self) -> str:
        return f"{self.plan.side_spec.scenario.name}: {self.plan.id}"

    @property
    def setup(self) -> Setup:
        return build_setup(self.plan.instrument, self.context)

    @property
    def layers(self) -> tuple[Path, ...]:
        return *self.setup.sources, *self.context.source_layers(self.plan.side_spec, self.plan.build.sources)

    def files(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the lab's own files in a step whose variables are `env`."""
        toolchain = environment.toolchain_files(self.image, env, self.plan.native)
        return toolchain | ccache.files() | helpers.files_for(step.run for step in self.plan.steps)

    def clean_key(self) -> str:
        return digest(self.plan.key, self._surroundings(), self.needs)

    def cached(self) -> Path | None:
        """Return the build's cache entry. An entry that keeps the whole build folder also matches."""
        keys = dict.fromkeys((self.plan.key, self.plan.key_if(is_last=True)))
        entries = (
            self.context.cache.find("builds", digest(k, self._surroundings(), self.needs)) for k in keys
        )
        return next(filter(None, entries), None)

    def incremental_key(self) -> str:
        """Return a key that stays the same while the user edits, and differs between the sides."""
        builds = (*self.plan.needs, self.plan)
        sources = [one.side_spec.sources[name] for one in builds for name in one.build.sources]
        origins = [(source.origin, source.patches) for source in sources]
        return digest(self.context.spec.family, self.plan.declared, origins, self._surroundings())

    def toolchain_key(self) -> str:
        """Return a key that differs wherever one compiler command could give another object."""
        machine = self.context.runtime.machine()
        # An emulated CPU is not among these, since its `native` is resolved before ccache sees the command.
        cpu = (machine.features, machine.model, machine.part)
        return digest(self.image.digest, self.image.links_conda, self._mounted(), cpu)

    def ccache_direct_mode_key(self) -> str:
        """Return a key that stays the same while only the text of its own C and C++ files changes."""
        layouts = [ccache.layout(layer, self.context.cache) for layer in self.layers]
        return digest(self.plan.declared, layouts, self.needs)

    def ccache_keys(self) -> list[str]:
        """Return the ccaches that it reads, from the bottom up. It writes only to the last.

        A patch's build could plant objects that a later run's base would be made from. So could a scenario's,
        among those of the scenario that it extends.
        """
        spec, plan = self.context.spec, self.plan
        keys = [digest(spec.parent_family or spec.family, plan.id.name, plan.arch, self._machine())]
        if spec.parent_family:
            keys.append(digest(keys[-1], spec.family))
        if is_incremental(plan, spec):
            keys.append(digest(keys[-1], "incremental"))
        elif plan.side_spec.touched:
            keys.append(digest(keys[-1], self.context.search or spec.digest))
        return keys

    def _surroundings(self) -> object:
        """Return what it depends on beyond its plan: the image, variables, toolchain, CPU and mounts."""
        env = assign(self.variables, *self.plan.settings)
        return _VERSION, self.image.digest, env, self.files(env), self._machine(), self._mounted()

    def _mounted(self) -> list[str]:
        mounts = granted_mounts(self.plan.side_spec.scenario, self.context.options)
        return [self.context.memo.get(one.layers, partial(_state_of, *one.layers)) for one in mounts]

    def _machine(self) -> object:
        # `-march=native` makes a build for the machine's own architecture depend on its CPU.
        machine = self.context.runtime.machine()
        return machine.features if self.plan.arch == machine.arch else None


def is_incremental(plan: BuildPlan, spec: RunSpec) -> bool:
    """Return whether `--incremental` applies: the build, or one that it needs, has a folder of the user's."""
    sources = (one.side_spec.sources[name] for one in (*plan.needs, plan) for name in one.build.sources)
    return spec.incremental and any(source.is_local for source in sources)


def _state_of(folder: Path) -> str:
    """Return a digest of the files' sizes and times. A folder too large for that always counts as changed."""
    try:
        entries = [(e.path, e.stat(follow_symlinks=False)) for e in islice(walk(folder), _MOST_MOUNTED_FILES)]
    except OSError:
        return token_hex()
    facts = [(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for path, status in entries]
    return token_hex() if len(entries) == _MOST_MOUNTED_FILES else digest(facts)
