"""lab-cargo-features build|test [OPTION...]: `cargo test` with the optional features that compile."""

import json
import os
import subprocess
import sys
from pathlib import Path

from .ask_cargo import optional_features
from .commands import answer_of, run

_FOUND = Path("/build/.lab-features.json")
_PART = Path("/lab/in/part")
_MOST_TRIALS, _MOST_GROUPS, _LONGEST_ERROR = 40, 4, 20_000


def declared(options: list[str]) -> list[str]:
    said = json.loads(answer_of("cargo", "metadata", "--format-version=1", "--no-deps"))
    here = str(Path("Cargo.toml").resolve())
    own = [one for one in said["packages"] if "--workspace" in options or one["manifest_path"] == here]
    lead = len(own) > 1
    return [
        f"{one['name']}/" * lead + name
        for one in own or said["packages"]
        for name in optional_features(one["features"])
    ]


def with_features(features: list[str]) -> list[str]:
    return ["--features", ",".join(features)]


def errors_of(features: list[str], command: list[str]) -> dict[str, str]:
    """Return, for each of `features`, the error of `command` with it and the earlier ones that have none."""
    errors: dict[str, str] = {}
    pending = [features]
    for _ in range(_MOST_TRIALS):
        if not pending:
            break
        group, kept = pending.pop(), [name for name, error in errors.items() if not error]
        ran = run(*command, *with_features([*kept, *group]))
        if ran.ok or len(group) == 1:
            error = "" if ran.ok else ran.output[ran.output.find("\nerror") + 1 :][:_LONGEST_ERROR]
            errors |= dict.fromkeys(group, error)
        else:
            pending += [group[len(group) // 2 :], group[: len(group) // 2]]
    if untried := ", ".join(name for name in features if name not in errors):
        print(f"[lab] ::note These features were not tried, since so many others fail: {untried}.")
    return errors


def compiled(features: list[str], options: list[str]) -> dict[str, str]:
    """Return the error of each of `features`. Those with none have been compiled together."""
    errors, whole = dict.fromkeys(features, ""), ["cargo", "test", "--no-run", *options]
    if not run(*whole, *with_features(features)).ok:
        # Checking is far quicker, and finds nearly every error.
        errors = errors_of(features, ["cargo", "check", "--tests", *options])
        if kept := [name for name, error in errors.items() if not error]:
            errors |= errors_of(kept, whole)
    return errors


def build(options: list[str]) -> None:
    errors: dict[str, str] = {}
    left, groups = declared(options), list[list[str]]()
    # One that rules out another, as `f64` does `f32`, compiles in a later group.
    while left and len(groups) < _MOST_GROUPS:
        errors |= (found := compiled(left, options))
        if not (kept := [name for name, error in found.items() if not error]):
            break
        groups.append(kept)
        left = [name for name, error in found.items() if error]
    if names := ", ".join(name for name, error in errors.items() if error):
        arch = os.environ["LAB_ARCH"]
        print(f"[lab] ::note These features could not be compiled for {arch}, and were left out: {names}.")
    _FOUND.write_text(json.dumps([errors, groups]))


def test(options: list[str]) -> int:
    """Report each feature as a case, so that one which a change breaks is seen, and then run the tests."""
    errors, groups = json.loads(_FOUND.read_text())
    print("[lab] program features")
    for feature, error in errors.items():
        event = {
            "name": f"the feature {feature} compiles",
            "event": "left out" if error else "ok",
            "stdout": error,
        }
        is_listing = (_PART / "listing").exists()
        print(f"{event['name']}: test" if is_listing else f'{{ "type": "test", {json.dumps(event)[1:]}')
    print("[lab] program ended 0", flush=True)
    status = 0
    for number, group in enumerate(groups):
        # The cases of a later group get names of their own, which examples can't.
        env, only = ({"LAB_FEATURES": group[0]}, ["--tests"]) if number else ({}, [])
        command = ["cargo", "test", "--no-fail-fast", *only, *options, *with_features(group)]
        status = subprocess.call(command, env=os.environ | env) or status
    return status


sys.exit((build if sys.argv[1] == "build" else test)(sys.argv[2:]))
