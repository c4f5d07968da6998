import base64
import io
import re
import shlex
import subprocess
import tarfile

import pytest

from lab.results import folder
from lab.results.model import ChangeInfo, CheckResult, HostInfo, PullRequest, Results, ScenarioInfo
from tests.forges.stand_in import TOKEN, Answer
from tests.forges.widget import BREAK, FIX, scenario


def stored(lab, forge, *, host="bench", outcome="passed", numbers=(1,)):
    """A run of each pull request's head, for the tests that need no build."""
    heads = {n: forge.pulls[n]["head"] if n in forge.pulls else forge.push(n, FIX) for n in numbers}
    pulls = tuple(PullRequest(url=forge.pull_url(n), base="b" * 40, head=head) for n, head in heads.items())
    results = Results(
        scenario=ScenarioInfo(name="widget"),
        result=outcome,
        host=HostInfo(name=host),
        change=ChangeInfo(pulls=pulls),
        checks=(CheckResult(name="twice", target="x86_64", outcome=outcome),),
    )
    (where := lab.folder / f"{host}-{outcome}").mkdir(exist_ok=True)
    folder.write(folder.Run(where, results))
    return where


def writes(forge):
    return [(request.method, request.path) for request in forge.requests if request.method != "GET"]


def published_text(forge):
    """All that the forge was given, with the bundle unpacked."""
    texts = list(forge.said())
    for upload in forge.uploads.values():
        for name, text in upload["files"].items():
            if name.endswith(".base64"):
                with tarfile.open(fileobj=io.BytesIO(base64.b64decode(text))) as tar:
                    texts += [tar.extractfile(member).read().decode(errors="replace") for member in tar]
            else:
                texts.append(text)
    return "\n".join(texts)


def test_a_stranger_replays_the_failure_from_the_comment_alone(lab, make_lab, forge):
    head = forge.push(1, FIX | BREAK)
    done = lab.run("widget.yaml", "--pr", forge.pull_url(), "--publish")
    assert done.status == 1
    assert f"Posted {forge.pull_url()}#" in done.stdout
    [comment] = forge.said()
    assert all(part in comment for part in ("**FAILED**", "`half` regressed", "`twice` is fixed", head))

    stranger = make_lab()
    download = re.search("^curl .*", comment, re.M)[0]
    subprocess.run(download, shell=True, cwd=stranger.folder, env=lab.env, check=True)
    again = stranger(
        *shlex.split(re.search("^lab (repro .*)", comment, re.M)[1]), env={"no_proxy": "127.0.0.1"}
    )
    assert again.status == 1, again
    assert "half gave 4, not 6" in again.stdout


def test_it_updates_its_own_comment_for_the_same_scenario_and_host(lab, forge):
    failed, passed = stored(lab, forge, outcome="failed"), stored(lab, forge)
    for number in range(7):
        forge.say(1, "someone", f"remark {number}")
    assert lab("publish", failed).stdout.startswith("Posted")
    copy = forge.say(1, "someone", forge.said()[0])
    before = writes(forge)
    assert lab("publish", failed).stdout.startswith("Updated")
    assert writes(forge) == before

    lab("publish", passed)
    lab("publish", stored(lab, forge, host="other"), "--comment-only")
    assert ["**SUCCESS**" in comment for comment in forge.said()] == [True, True]
    assert "**FAILED**" in copy["body"]
    assert [sorted(upload["files"]) for upload in forge.uploads.values()] == 2 * [
        ["0-report.md", "1-report.html"]
    ]


def test_a_pull_request_that_has_moved(lab, github):
    run, tested = stored(lab, github), github.pulls[1]["head"]
    lab("publish", run, "--format", "easybuild")
    [five] = github.said()
    assert five.splitlines()[:2] == ["Test report by @labbot", "**SUCCESS**"]
    assert len(five.splitlines()) == 5

    now = github.push(1, BREAK)
    lab("publish", run, "--format", "easybuild")
    assert github.said()[1].startswith("Inconclusive test report")
    done = lab("publish", run, "--comment-only")
    warning = f"has moved since the run:** `{tested[:12]}` was tested, and the head is now `{now[:12]}`"
    assert warning in github.said()[2]
    assert "has moved" in done.stderr


def test_an_easybuild_report_is_always_the_last_comment(lab, github):
    """`eb --merge-pr` goes by the last report, so an edit of an earlier one would hide a new failure."""
    passed, failed = stored(lab, github), stored(lab, github, outcome="failed")
    for run in (passed, failed, failed):
        assert lab("publish", run, "--format", "easybuild").stdout.startswith("Posted")
        last = github.comments[-1]
        github.say(1, "someone", "Test report by @someone\n**SUCCESS**")
    assert last["author"] == "labbot"
    assert [body.splitlines()[1] for body in github.said()] == ["**SUCCESS**", "**FAILED**", "**FAILED**"]
    assert {method for method, _ in writes(github)} == {"POST"}
    assert len(github.uploads) == 2


def test_a_run_of_something_else_says_so(lab, gitlab):
    run = stored(lab, gitlab, numbers=())
    gitlab.push(1, FIX)
    assert "--pr URL" in lab("publish", run).stderr
    lab("publish", run, "--pr", gitlab.pull_url())
    assert "was not made from this pull request" in gitlab.said()[0]


def test_a_dry_run_needs_no_token_and_sends_nothing(lab, github):
    done = lab("publish", stored(lab, github), "--dry-run", env={github.variable: ""})
    assert done.status == 0
    assert "**SUCCESS**" in done.stdout
    assert "## Test result" in (lab.folder / re.search(r"\S+report\.md", done.stderr)[0]).read_text()
    assert writes(github) == []


def test_a_token_that_can_only_comment(lab, github):
    github.user, github.scopes = "github-actions[bot]", ("repo",)
    run = stored(lab, github)
    refused = lab("publish", run)
    assert (refused.status, "--comment-only" in refused.stderr, github.said()) == (3, True, [])
    for host in ("runner-1", "runner-2"):
        assert lab("publish", stored(lab, github, host=host), "--comment-only", "--label", "ci").status == 0
    [comment] = github.said()
    assert "runner-2" in comment


@pytest.mark.parametrize(
    ("kind", "change", "said"),
    [
        ("github", {"scopes": ("gist",)}, "it needs the `public_repo` scope"),
        ("github", {"scopes": ("repo",)}, "it needs the `gist` scope"),
        ("github", {"scopes": (), "user": "app[bot]"}, "`pull-requests: write`"),
        ("gitlab", {"scopes": ("read_api",)}, "it needs the `api` scope"),
        ("gitlab", {"role": 10}, "the Reporter role"),
    ],
)
def test_rights_are_checked_before_building(lab, request, kind, change, said):
    forge = request.getfixturevalue(kind)
    vars(forge).update(change)
    forge.push(1, FIX)
    done = lab.run("widget.yaml", "--pr", forge.pull_url(), "--publish")
    assert (done.status, said in done.stderr, done.folder.exists(), forge.comments) == (3, True, False, []), (
        done
    )


def test_a_failed_upload_costs_no_build(lab, github):
    github.push(1, FIX)
    github.mishaps.append(("POST", "/gists", Answer(502, "Bad Gateway")))
    done = lab.run("widget.yaml", "--pr", github.pull_url(), "--publish")
    assert (done.status, done.results["result"]) == (3, "passed")
    assert "Publish it with `lab publish run1`" in done.stderr
    assert lab("publish").status == 0
    assert len(github.said()) == 1


def test_rate_limits_are_waited_out_unless_they_are_long(lab, github):
    run = stored(lab, github)
    github.mishaps += [
        ("POST", "/comments", Answer(403, "secondary rate limit", {"Retry-After": "2"})),
        ("GET", "/pulls", Answer(503, "try again")),
    ]
    assert lab("publish", run, "--comment-only").status == 0
    first, second = (request.time for request in github.requests if request.method == "POST")
    assert (second - first).total_seconds() >= 2

    used_up = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(second.timestamp()) + 3600)}
    github.mishaps.append(("GET", "/pulls", Answer(403, "API rate limit exceeded", used_up)))
    done = lab("publish", run)
    assert (done.status, "is used up for another" in done.stderr) == (3, True)


def test_private_code_goes_to_no_gist_unasked(lab, forge):
    forge.private = True
    lab("publish", stored(lab, forge))
    assert len(forge.said()) == 1
    assert [upload["public"] for upload in forge.uploads.values()] == (
        [False] if "lab" in forge.variable.lower() else []
    )


def test_nothing_secret_leaves(lab, github):
    github.push(1, BREAK)
    home = str(lab.folder / "home")
    shaped = "ghp_" + "Z9" * 18
    leaks = f"echo error: $DEPLOY_KEY {shaped} {TOKEN} https://u:hunter2@example.invalid {home}/x"
    leaks += "; echo $DEPLOY_KEY > $OUT/f; false"
    more = f"  - name: leaky\n    env: {{DEPLOY_KEY: shapeless-one}}\n    run: |\n      {leaks}\n"
    lab.write("home/s.yaml", scenario(f"{{git: {github.url}.git}}", more))
    lab.env["HOME"] = home
    done = lab.run(f"{home}/s.yaml", "--pr", github.pull_url(), "--publish")
    assert shaped in done.log(done.check("leaky", side="patched"))
    sent = published_text(github)
    assert "error: *** *** *** https://u:***@example.invalid ~/x" in sent
    assert "a replay may differ" in sent
    assert [secret for secret in (shaped, TOKEN, "hunter2", "shapeless-one", home) if secret in sent] == []

    lab.write("probe/.netrc", f"password {TOKEN}")
    lab.run(
        scenario(f"{{git: {github.url}.git}}\n  probe: {{path: probe}}"),
        "--pr",
        github.pull_url(),
        "--publish",
    )
    assert (
        "There is no bundle: `.netrc` in the source `probe` holds what looks like a secret"
        in github.said()[0]
    )
    assert TOKEN not in published_text(github)
