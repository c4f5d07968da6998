"""Bring a run that an earlier release stored up to today's fields. No other module knows of such runs."""

import re
from dataclasses import replace
from typing import Any, TypeVar

from lab.results.conclusion import was_tested
from lab.results.model import BuildResult, Case, CheckResult, RecipeInfo, Results
from lab.results.verdict import with_xfail

_Item = TypeVar("_Item", BuildResult, CheckResult, Case)
_RECIPE_SCRIPTS = {"eb_install.py": "easybuild", "debian_build.py": "debian"}


def upgraded_results(results: Results, stored: dict[str, Any]) -> Results:
    """Return `results` with the fields that its JSON, `stored`, had only in words or not at all."""
    if "recipe" in stored["scenario"]:
        return results
    easyconfigs = tuple(dict.fromkeys(check.name for check in results.checks if check.name.endswith(".eb")))
    recipe = RecipeInfo(kind="easybuild", checks=easyconfigs) if easyconfigs else None
    return replace(
        results,
        scenario=replace(results.scenario, recipe=recipe),
        builds=tuple(map(_with_exit_status, results.builds)),
        checks=tuple(map(_upgraded_check, results.checks)),
        tested=was_tested(results),
    )


def _upgraded_check(check: CheckResult) -> CheckResult:
    if check.outcome == "skipped" and not check.skipped_by and (check.reason or "").startswith("only for "):
        check = replace(check, skipped_by="only")
    # The first release left the cases of an expected failure as `failed`.
    if check.outcome == "xfailed" and check.xfail is None:
        check = with_xfail(check)
    return replace(_with_exit_status(check), cases=tuple(map(_with_exit_status, check.cases)))


def _with_exit_status(item: _Item) -> _Item:
    found = re.fullmatch(r"exit status (\d+)", item.reason or "")
    return replace(item, exit_status=int(found[1])) if found else item


def upgrade_spec(stored: dict[str, Any]) -> None:
    """Add to the JSON of a `recipe.json` the fields that it had only in words."""
    for side in (side for side in stored["variants"] if "recipe" not in side):
        side["recipe"] = _recipe_of(side["document"])
        for source in side.get("sources", {}).values():
            first, _, rest = source["origin"].partition(" ")
            if first == "path":
                source["path"] = rest
            elif source.get("commit"):
                is_pulled = bool((stored.get("change") or {}).get("pulls")) and not source.get("place")
                source |= {"repository": first, "subfolder": rest if is_pulled else ""}


def _recipe_of(document: dict[str, Any]) -> dict[str, Any] | None:
    checks = document["checks"] if "lab-scripts" in document.get("sources", ()) else ()
    for script, kind in _RECIPE_SCRIPTS.items():
        if names := [one["name"] for one in checks if f"/lab-scripts/{script} " in str(one.get("run"))]:
            return {"kind": kind, "checks": names}
    return None
