"""Have the tests of the Python project that is here see only what was installed of it.

Tests run in this copy, with their data and settings, and import the packages that they find here first.
So each package here is replaced by the installed one, and keeps only its tests.
"""

import ast
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_FOR_TESTS = re.compile(r"(?:.*/)?(?:_?(?:unit_?)?test[^/]*(?:/.*)?|[^/]*_test\.py|conftest\.py)")


def sources_of(package: Path) -> Iterator[Path]:
    """Yield the folders here that the installed `package` may have been made from."""
    modules = {path.relative_to(package) for path in package.rglob("*.py")}
    for folder in (
        Path(package.name),
        *Path().glob(f"*/{package.name}"),
        *Path().glob(f"*/*/{package.name}"),
    ):
        is_inside_another = (folder.parent / "__init__.py").exists() and folder.parent != Path()
        is_other = is_inside_another or folder.parts[0] == "build" or _FOR_TESTS.fullmatch(str(folder.parent))
        if not is_other and any((folder / module).is_file() for module in modules):
            yield folder


def replace(folder: Path, package: Path) -> None:
    files = [path for path in folder.rglob("*") if not path.is_dir()]
    tests = [path for path in files if _FOR_TESTS.fullmatch(str(path.relative_to(folder)))]
    # Tests that lie among the modules find their data there too.
    beside_tests = {path.parent for path in tests}
    for path in set(files).difference(tests):
        is_kept = path.suffix != ".py" and not beside_tests.isdisjoint(path.parents)
        if not is_kept:
            path.unlink()
    for path in sorted(folder.rglob("*/"), reverse=True):
        if not path.is_symlink() and not any(path.iterdir()):
            path.rmdir()
    shutil.copytree(package, folder, dirs_exist_ok=True)


def imported_by(prefix: Path) -> set[str]:
    """Return the top-level names that the installed modules import whenever they are loaded."""
    names = set()
    for file in prefix.rglob("*.py"):
        if _FOR_TESTS.fullmatch(str(file.relative_to(prefix))):
            continue
        with suppress(SyntaxError, ValueError):
            for statement in ast.parse(file.read_bytes()).body:
                if isinstance(statement, ast.Import):
                    names |= {one.name for one in statement.names}
                elif isinstance(statement, ast.ImportFrom) and not statement.level:
                    names.add(statement.module or "")
    return {name.partition(".")[0] for name in names}


def remove_forgotten(prefix: Path) -> None:
    """Remove the modules here that the package needs, and that the install left out."""
    installed = {path.name.partition(".")[0] for path in prefix.iterdir()}
    for name in imported_by(prefix) - installed:
        for folder in (Path(), Path("src")) if not _FOR_TESTS.fullmatch(name) else ():
            (folder / f"{name}.py").unlink(missing_ok=True)
            if (folder / name / "__init__.py").is_file():
                shutil.rmtree(folder / name, ignore_errors=True)


def use_installed(prefix: Path) -> None:
    remove_forgotten(prefix)
    for package in prefix.iterdir():
        if package.is_dir() and package.name.isidentifier() and package.name not in ("test", "tests"):
            for folder in list(sources_of(package)):
                replace(folder, package)
