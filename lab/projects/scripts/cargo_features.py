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
_MOST_TRIALS = 24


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


def build(options: list[str]) -> None:
    errors: dict[str, str | None] = {}
    trials = 0

    def add(features: list[str]) -> None:
        """Keep those of `features` that compile with all that have been kept."""
        nonlocal trials
        if (trials := trials + 1) > _MOST_TRIALS:
            print(f"[lab] ::note These features were not tried, since so many fail: {', '.join(features)}.")
            return
        kept = [name for name, error in errors.items() if not error]
        ran = run("cargo", "test", "--no-run", *options, *with_features([*kept, *features]))
        if ran.ok or len(features) == 1:
            errors.update(
                dict.fromkeys(
                    features, None if ran.ok else ran.output[ran.output.find("\nerror") + 1 :][:20_000]
                )
            )
        else:
            add(features[: len(features) // 2])
            add(features[len(features) // 2 :])

    if features := declared(options):
        add(features)
    if failed := [name for name, error in errors.items() if error]:
        arch, names = os.environ["LAB_ARCH"], ", ".join(failed)
        print(f"[lab] ::note These features do not compile for {arch}, and were left out: {names}.")
    _FOUND.write_text(json.dumps(errors))


def test(options: list[str]) -> int:
    """Report each feature as a case, so that one which a change breaks is seen, and then run the tests."""
    errors = json.loads(_FOUND.read_text())
    print("[lab] program features")
    for feature, error in errors.items():
        event = {
            "name": f"the feature {feature} compiles",
            "event": "left out" if error else "ok",
            "stdout": error or "",
        }
        is_listing = (_PART / "listing").exists()
        print(f"{event['name']}: test" if is_listing else f'{{ "type": "test", {json.dumps(event)[1:]}')
    print("[lab] program ended 0", flush=True)
    kept = [name for name, error in errors.items() if not error]
    return subprocess.call(["cargo", "test", "--no-fail-fast", *options, *with_features(kept)]) if kept else 0


sys.exit((build if sys.argv[1] == "build" else test)(sys.argv[2:]))
