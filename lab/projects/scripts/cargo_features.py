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
_MOST_TRIALS, _LONGEST_ERROR = 40, 20_000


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


def build(options: list[str]) -> None:
    features = declared(options)
    errors, whole = dict.fromkeys(features, ""), ["cargo", "test", "--no-run", *options]
    if features and not run(*whole, *with_features(features)).ok:
        # Checking is far quicker, and finds nearly every error.
        errors = errors_of(features, ["cargo", "check", "--tests", *options])
        if kept := [name for name, error in errors.items() if not error]:
            errors |= errors_of(kept, whole)
    if names := ", ".join(name for name, error in errors.items() if error):
        arch = os.environ["LAB_ARCH"]
        print(f"[lab] ::note These features could not be compiled for {arch}, and were left out: {names}.")
    _FOUND.write_text(json.dumps(errors))


def test(options: list[str]) -> int:
    """Report each feature as a case, so that one which a change breaks is seen, and then run the tests."""
    errors = json.loads(_FOUND.read_text())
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
    kept = [name for name, error in errors.items() if not error]
    return subprocess.call(["cargo", "test", "--no-fail-fast", *options, *with_features(kept)]) if kept else 0


sys.exit((build if sys.argv[1] == "build" else test)(sys.argv[2:]))
