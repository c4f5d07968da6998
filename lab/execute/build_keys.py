"""The names under which builds are cached. A changed input must give another name."""

from itertools import islice
from pathlib import Path
from secrets import token_hex

from lab.execute.context import RunContext
from lab.execute.options import granted_mounts
from lab.images.image import Image
from lab.plan.model import BuildPlan, prefixes
from lab.scenario.variables import assign
from lab.spec.model import RunSpec
from lab.system.digests import digest
from lab.system.files import walk
from lab.toolchains import ccache, environment

_MOST_MOUNTED_FILES = 20_000


def build_variables(plan: BuildPlan, image: Image, seed: int) -> dict[str, str]:
    env = environment.variables(image, prefixes(plan.needs), plan.cpu.target if plan.cpu else None, seed)
    del env["CCACHE_DISABLE"]
    prefix = f"/prefix/{plan.id.name}"
    return env | {
        "PREFIX": prefix,
        environment.prefix_variable(plan.id.name): prefix,
        "LAB_BUILD_CACHE": "/lab/cache",
    }


def _mounted(context: RunContext, plan: BuildPlan) -> list[str]:
    return [
        context.memo.get(("mounted", mount.layers), lambda: _state_of(mount.layers[0]))  # noqa: B023
        for mount in granted_mounts(plan.side_spec.scenario, context.options)
    ]


def _surroundings(context: RunContext, plan: BuildPlan, image: Image) -> object:
    env = assign(build_variables(plan, image, context.spec.seed), *plan.settings)
    files = environment.toolchain_files(image, env) | ccache.files()
    return image.digest, env, files, _machine(context, plan), _mounted(context, plan)


def toolchain_key(context: RunContext, plan: BuildPlan, image: Image) -> str:
    """Differs wherever one compiler command could give another object, as it does with `-mcpu=native`."""
    machine = context.runtime.machine()
    cpu = plan.cpu.target.qemu if plan.cpu and image.own_arch != context.runtime.arch else None
    return digest(image.digest, _mounted(context, plan), machine.features, machine.model, machine.part, cpu)


def direct_mode_key(context: RunContext, plan: BuildPlan, layers: tuple[Path, ...], needs: list[str]) -> str:
    """Stays the same only while nothing changes but the text of the build's own C and C++ files."""
    return digest(
        context.spec.family, plan.declared, [ccache.layout(layer, context.cache) for layer in layers], needs
    )


def _machine(context: RunContext, plan: BuildPlan) -> object:
    """`-march=native` makes a build for the machine's own architecture depend on its CPU."""
    return context.runtime.machine().features if plan.arch == context.runtime.arch else None


def clean_key(context: RunContext, plan: BuildPlan, image: Image, needs: list[str]) -> str:
    return digest(plan.key, _surroundings(context, plan, image), needs)


def is_incremental(plan: BuildPlan, spec: RunSpec) -> bool:
    """Whether it is made from a folder of the user's, or rests on a build that is."""
    sources = (one.side_spec.sources[name] for one in (*plan.needs, plan) for name in one.build.sources)
    return spec.incremental and any(source.is_local for source in sources)


def incremental_key(context: RunContext, plan: BuildPlan, image: Image) -> str:
    """Stays the same while the user edits, and differs between the sides."""
    sources = [one.side_spec.sources[name] for one in (*plan.needs, plan) for name in one.build.sources]
    origins = [(source.origin, source.patches) for source in sources]
    return digest(context.spec.family, plan.declared, origins, _surroundings(context, plan, image))


def compiler_cache_keys(context: RunContext, plan: BuildPlan) -> tuple[str, str | None]:
    """The cache that the build reads and, if it must not write to that one, the one that takes its writes.

    A patch's build could plant objects there that a later run's base would be made from.
    """
    shared = digest(context.spec.family, plan.id.name, plan.arch, _machine(context, plan))
    if is_incremental(plan, context.spec):
        return shared, digest(shared, "incremental")
    return shared, digest(shared, context.spec.digest) if plan.side_spec.touched else None


def _state_of(folder: Path) -> str:
    """A folder too large to look through, such as /cvmfs, counts as changed in every run."""
    try:
        entries = [(e.path, e.stat(follow_symlinks=False)) for e in islice(walk(folder), _MOST_MOUNTED_FILES)]
    except OSError:
        return token_hex()
    if len(entries) == _MOST_MOUNTED_FILES:
        return token_hex()
    return digest(
        [(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for path, status in entries]
    )
