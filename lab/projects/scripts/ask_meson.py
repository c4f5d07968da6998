"""Ask Meson, by its introspection."""

import configparser
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from .commands import answer_of, run, text_of
from .configured import Configured, Question, Switch, with_tests

_BUILD = Path("/build/meson")
_NONE = ("none", "no", "off", "false", "disabled")
_SOUGHT = {"dependency": "pkg-config module", "Program": "program", "Library": "library"}


def ask(question: Question) -> Configured:
    result = with_tests(partial(_configure, question), question)
    result.details["chooses_build_type"] = _chooses_build_type(question.source)
    if result.tests and (chosen := answer_of("meson", "test", "-C", _BUILD, "--no-rebuild", "--list")):
        result.details["not_run"] = [name for name in result.tests if not _is_listed(name, chosen)]
    if not result.ok and "downloading is disabled" in result.output:
        result.downloads = list(_wraps(question.source))
    return result


def _is_listed(test: str, listing: str) -> bool:
    """Return whether `listing` names the test. Meson prints a test's project and suites before its name."""
    return bool(re.search(rf"(?m)(?:^| / |:){re.escape(test)}$", listing))


def _configure(question: Question, options: list[str]) -> Configured:
    shutil.rmtree(_BUILD, ignore_errors=True)
    ran = run("meson", "setup", "--wrap-mode=nodownload", *options, *question.words, _BUILD, question.source)
    result = Configured(ran.ok, ran.output, options)
    lacks = re.findall(
        r"(?m)^(?:\S+\| )?(?:\S+-time )?(dependency|Program|Library) (\S+).* found: NO", ran.output
    )
    result.lacks = [(_SOUGHT[what], name) for what, name in lacks]
    if ran.ok:
        tests = _introspect("tests")
        result.tests = [test["name"] for test in tests]
        programs = [one["name"] for one in _introspect("targets") if one["type"] == "executable"]
        result.details["unlisted"] = [] if tests else programs
        result.switches = list(_switches(has_tests=bool(tests)))
        result.details["without_asserts"] = sorted(_without_asserts(tests))
    return result


def _introspect(what: str) -> Any:
    return json.loads(text_of(_BUILD / f"meson-info/intro-{what}.json"))


def _switches(*, has_tests: bool) -> Iterator[Switch]:
    # `auto` is left alone where it has found what the tests need.
    others = {False: "true", True: "false", "disabled": "enabled"} | (
        {} if has_tests else {"auto": "enabled"}
    )
    for option in _introspect("buildoptions"):
        name, value = option["name"], option["value"]
        is_own = option["section"] == "user" and ":" not in name
        is_switch = option["type"] == "boolean" or "enabled" in option.get("choices", ())
        if is_own and is_switch and option["type"] != "array" and value in others:
            yield Switch(name, value is True, f"-D{name}={others[value]}")
        elif is_own and option["type"] == "combo" and not is_switch and "test" in name.lower():
            choices = (one for one in option["choices"] if one != value and one not in _NONE)
            yield from (Switch(name, False, f"-D{name}={one}", is_one_of_many=True) for one in choices)


def _chooses_build_type(source: Path) -> bool:
    with suppress(ValueError, LookupError):
        project = json.loads(answer_of("meson", "introspect", "--ast", source / "meson.build"))["lines"][0]
        return bool(re.search(r'"value": "(?:buildtype|optimization)\b', json.dumps(project)))
    return False


def _without_asserts(tests: Any) -> set[str]:
    """Return the sources of test programs that are compiled with NDEBUG."""
    programs, found = {test["cmd"][0] for test in tests}, set()
    for target in _introspect("targets"):
        for group in target["target_sources"] if programs.intersection(target["filename"]) else ():
            if [word for word in group.get("parameters", ()) if word.endswith("NDEBUG")][-1:] == ["-DNDEBUG"]:
                found.update(group.get("sources", ()))
    return found


def _wraps(source: Path) -> Iterator[dict[str, Any]]:
    for file in sorted(source.glob("subprojects/*.wrap")):
        parser = configparser.ConfigParser(interpolation=None)
        with suppress(configparser.Error, LookupError):
            parser.read_string(text_of(file))
            wrap = parser["wrap-git" if "wrap-git" in parser else "wrap-file"]
            into = f"subprojects/{wrap.get('directory', file.stem)}"
            if (source / into / "meson.build").exists():
                continue
            yield {
                "name": file.stem,
                "git": wrap.get("url"),
                "ref": None if wrap.get("revision", "").lower() == "head" else wrap.get("revision"),
                "url": wrap.get("source_url"),
                "sha256": wrap.get("source_hash"),
                "into": into,
                "is_patched": "patch_directory" in wrap or "diff_files" in wrap,
            }
            if "patch_url" in wrap:
                place = {"url": wrap["patch_url"], "sha256": wrap.get("patch_hash")}
                yield {"name": f"{file.stem}-meson", "into": into, "may_stand_in": False, **place}
