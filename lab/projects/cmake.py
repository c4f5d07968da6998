"""CMake projects."""

from pathlib import Path

from lab.projects.build_system import BuildSystem, declares


class CMake(BuildSystem):
    """A project that CMake builds."""

    name = "cmake"
    markers = ("CMakeLists.txt",)

    def facts(self, folder: Path) -> dict[str, object]:
        return {
            "tests": declares(
                folder,
                ("CMakeLists.txt", "*.cmake"),
                r"(?i)^[^#\n]*\b(add_test|\w+_(discover|add)_tests)\s*\(",
            )
        }
