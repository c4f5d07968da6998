"""Meson projects."""

from lab.projects.build_system import BuildSystem, Part, command, loses_asserts, suite, users_words
from lab.projects.survey import Survey, Surveyor


class Meson(BuildSystem):
    """A project that Meson builds."""

    name = "meson"
    markers = build_files = ("meson.build",)
    takes_defines = True

    def part(self, survey: Survey, surveyor: Surveyor) -> Part:
        answer, given = survey.answer, users_words(surveyor, self)
        has_type = answer.details.get("chooses_build_type") or any(
            "buildtype" in word or "optimization" in word for word in given
        )
        words = [*([] if has_type else ["--buildtype=debugoptimized"]), *answer.options, *given]
        return Part(
            steps={
                "configure": command("meson setup --wrap-mode=nodownload", words, f". {surveyor.place}"),
                "compile": "ninja -j $JOBS all meson-test-prereq",
            },
            reconfigure=command("meson configure .", answer.options) if answer.options else None,
            checks=(suite("meson test --no-rebuild", "meson"),) if answer.tests or not answer.ok else (),
            loses_asserts=loses_asserts(survey, surveyor),
        )
