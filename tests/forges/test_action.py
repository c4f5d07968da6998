import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.cache.mounts import mounted, overlay
from tests.forges.widget import BREAK, FIX
from tests.support import TOOLS, need

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def lint(folder, workflow):
    actionlint = shutil.which("actionlint") or shutil.which(TOOLS / "actionlint/bin/actionlint")
    need(actionlint, "actionlint")
    (folder / ".github/workflows").mkdir(parents=True, exist_ok=True)
    (folder / ".git").mkdir(exist_ok=True)
    (folder / ".github/workflows/lab.yml").write_text(workflow)
    return subprocess.run([actionlint, "-oneline"], cwd=folder, capture_output=True, text=True).stdout


def test_actionlint_accepts_the_example_and_the_action(tmp_path):
    (tmp_path / "archlab").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path / "archlab")
    example = (ROOT / "examples/ci/github.yml").read_text()
    assert lint(tmp_path, example) == ""
    assert 'input "coment" is not defined' in lint(tmp_path, example.replace("comment:", "coment:"))

    # actionlint looks into a workflow's steps only, so the action's are made into one.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    values = {f"D{n}": one.get("default", "") for n, one in enumerate(ACTION["inputs"].values())}
    outputs = {name: output["value"] for name, output in ACTION["outputs"].items()}
    steps = [*ACTION["runs"]["steps"], {"run": "true", "env": values}]
    job = {"runs-on": "ubuntu-24.04", "steps": steps, "outputs": outputs}
    workflow = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"lab": job}})
    assert lint(tmp_path, workflow) == ""
    assert "is not defined" in lint(tmp_path, workflow.replace("inputs.label", "inputs.lable"))


def test_the_actions_script_writes_the_summary_and_keeps_the_status(lab, github):
    head = github.push(1, BREAK)
    github.user, github.scopes = "github-actions[bot]", ("repo",)
    lab.write("bin/lab", f'#!/bin/sh\nexec {sys.executable} -m lab "$@"\n').chmod(0o755)
    inputs = {
        "scenario": "widget.yaml",
        "pr": f"{github.pull_url()}@{head}",
        "comment": "true",
        "label": "a job",
    }
    inputs |= {
        "args": "--check 'h*' --fail-on regression",
        "cache-size": "1000G",
        "token": lab.env.pop(github.variable),
    }
    [step] = [step for step in ACTION["runs"]["steps"] if step.get("id") == "run"]
    given = {
        name: inputs[found[1]]
        for name, text in step["env"].items()
        if (found := re.search(r"inputs\.(\S+)", text))
    }
    runner = {
        "RUNNER_TEMP": lab.folder,
        "GITHUB_ACTION_PATH": ROOT,
        "PATH": f"{lab.folder}/bin:{lab.env['PATH']}",
    }
    runner |= {"GITHUB_OUTPUT": "outputs", "GITHUB_STEP_SUMMARY": "summary"}
    done = subprocess.run(
        step["run"], shell=True, cwd=lab.folder, env=lab.env | given | runner, capture_output=True
    )
    assert done.returncode == 1, done
    outputs = dict(line.split("=", 1) for line in (lab.folder / "outputs").read_text().splitlines())
    assert (outputs["status"], outputs["artifact"]) == ("1", "lab-widget-a-job")
    assert "REGRESSED" in Path(outputs["run"], "report.html").read_text()
    assert "0 of 1 check passed" in (lab.folder / "summary").read_text()
    assert "`half` regressed" in github.said()[0]


def test_the_gitlab_example_works_in_a_container_and_keeps_its_builds(lab, gitlab):
    job = yaml.safe_load((ROOT / "examples/ci/gitlab-ci.yml").read_text())["lab"]
    assert lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}").status == 0  # Any image is made now.
    project = lab.write("volume/lab.yaml", (lab.folder / "widget.yaml").read_text()).parent
    subprocess.run(["tar", "--posix", "-cf", project / "lab-cache.tar", "-C", lab.cache, "."], check=True)
    lab.write("bin/lab", f'#!/bin/sh\nexec {sys.executable} -m lab "$@"\n').chmod(0o755)
    env = lab.env | {
        "PATH": f"{lab.folder}/bin:{lab.env['PATH']}",
        "CI_COMMIT_SHA": gitlab.push(1, FIX),
        "CI_JOB_NAME": "lab",
        "CI_MERGE_REQUEST_IID": "1",
        "CI_MERGE_REQUEST_PROJECT_URL": gitlab.url,
        "CI_PROJECT_DIR": "/mnt",
    }
    env |= {name: value.replace("$CI_PROJECT_DIR", "/mnt") for name, value in job["variables"].items()}
    del env["TMPDIR"]
    # As in a container, the project's folder is the only one that is not on an overlay.
    container = "mount --bind volume /mnt\n"
    container += overlay("/var/tmp", "/var/tmp", "/mnt/.layers/var") + overlay(
        "/tmp", "/tmp", "/mnt/.layers/tmp"
    )
    for cached in (False, True):
        with mounted(container, lab.folder) as prefix:
            script = "\n".join(["cd /mnt", *job["script"]])
            done = subprocess.run(
                [*prefix, "bash", "-eo", "pipefail", "-c", script], env=env, capture_output=True
            )
        assert done.returncode == 0, done
        builds = json.loads((project / "lab-run/results.json").read_text())["builds"]
        assert [build["cached"] for build in builds] == [cached] * 2
        assert (project / "report.html").exists() and (project / "junit.xml").exists()
    assert "2 of 2 checks passed" in gitlab.said()[0]
