"""Find the easyconfigs that a change to easybuild-easyconfigs or easybuild-easyblocks touches."""

from pathlib import Path

from lab.errors import UsageError
from lab.projects.kind import Services, Trees
from lab.projects.recipes.eb_survey import EASYBLOCKS, Surveyor, Toolbox, within
from lab.sources.trees import same_file
from lab.system.files import files_in


def changed_easyconfigs(change: Trees, services: Services) -> list[Path]:
    """Return the new and changed easyconfigs, and those with a changed patch, relative to the checkout."""
    toolbox = Toolbox(services, easyconfigs=change.patched)
    old, new = Toolbox(services, easyconfigs=change.base).collection, toolbox.collection
    before, after = files_in(old), files_in(new)
    changed = {
        Path(name)
        for name in before.keys() | after.keys()
        if not name.startswith("__archive__") and not same_file(old / name, new / name)
    }
    easyconfigs = {name for name in changed if name.suffix == ".eb" and str(name) in after}
    patches = {name for name in changed if name.suffix != ".eb" and not name.name.startswith(".")}
    others = [name for name in map(Path, after) if name.suffix == ".eb" and name not in easyconfigs]
    users = [new / name for name in _may_use(patches, others, new)]
    # A patch's name may be a template, and may depend on the architecture. Only EasyBuild can tell.
    names = {name.name for name in patches}
    for arch in ("x86_64", "aarch64") if users else ():
        for path, node in zip(users, Surveyor(toolbox, users).survey(arch).roots, strict=True):
            if any(Path(file.name).name in names for file in node.files):
                easyconfigs.add(path.relative_to(new))
    for name in easyconfigs:
        if not within(new, new / name):
            raise UsageError(f"{name.name} is a link that leads out of the repository")
    return sorted((new / name).relative_to(change.patched.resolve()) for name in easyconfigs)


def refuse_untouched(names: list[str], change: Trees, services: Services) -> None:
    """Raise UsageError if the easyconfigs would pass without running any easyblock that `change` alters."""
    toolbox = Toolbox(services, easyblocks=change.patched.resolve())
    surveyor = Surveyor(toolbox, [toolbox.locate(name, Path()) for name in names])
    for survey in map(surveyor.survey, ("aarch64", "x86_64")):
        if any(node.problem or node.has_extensions for node in survey.roots):
            return
        used = (name for name in survey.easyblocks if Path(name).is_relative_to(EASYBLOCKS))
        if not all(same_file(change.base / name, change.patched / name) for name in used):
            return
    raise UsageError(
        f"the change alters no easyblock that {', '.join(Path(name).name for name in names)} uses",
        hint="Name an easyconfig that uses a changed one.",
    )


def _may_use(patches: set[Path], easyconfigs: list[Path], top: Path) -> list[Path]:
    """Return the `easyconfigs` that lie beside one of `patches`, or name one."""
    folders, names = {patch.parent for patch in patches}, [patch.name.encode() for patch in patches]

    def names_one(name: Path) -> bool:
        text = (top / name).read_bytes() if (top / name).is_file() else b""
        return any(patch in text for patch in names)

    current = (name for name in easyconfigs if patches and name.parts[0] != "__archive__")
    return sorted(
        name for name in current if (name.parent in folders or names_one(name)) and within(top, top / name)
    )
