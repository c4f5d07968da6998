"""Ask Cargo, by `cargo metadata`."""

import json

from .commands import answer_of, run
from .configured import Configured, Question


def ask(question: Question) -> Configured:
    command = ("cargo", "metadata", "--format-version=1")
    if not (ran := run(*command, cwd=question.source)).ok:
        return Configured(False, ran.output)
    said = json.loads(answer_of(*command, cwd=question.source))
    members = [one for one in said["packages"] if one["id"] in said["workspace_members"]]
    is_top = said["workspace_root"] == str(question.source)
    own = [one for one in members if is_top or one["manifest_path"] == str(question.source / "Cargo.toml")]
    targets = [target for one in own for target in one["targets"]]
    tests = [one["name"] for one in targets if one["test"] or one["doctest"] or "test" in one["kind"]]
    details = {
        "is_workspace": len(own) > 1,
        "has_features": any(optional_features(one["features"]) for one in own),
        "manifests": [one["manifest_path"] for one in members],
        "default_manifests": [
            one["manifest_path"]
            for one in members
            if one["id"] in said.get("workspace_default_members", [one["id"]])
        ],
    }
    return Configured(True, "", tests=tests, details=details)


def optional_features(features: dict[str, list[str]]) -> list[str]:
    """Return those of a package's `features` that are off by default."""
    on = ["default"]
    for name in on:
        on += (other for other in features.get(name, ()) if other not in on)
    return [name for name in features if name not in on]
