import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lab.reports import render
from lab.results.model import Case, ChangeInfo, ImageInfo, PullRequest

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def tokens(text):
    return [inner for token in MARKDOWN.parse(text) for inner in (token, *(token.children or ()))]


@pytest.fixture
def reviewed(runs):
    def failure(cause):
        return {"outcome": "failed", "signature": cause, "reason": cause, "excerpt": f"log of {cause}"}

    checks = []
    for target in ("aarch64/sve128", "aarch64/sve256"):
        checks += runs.sides("tail", target, "passed", failure("overrun") if "256" in target else "passed")
        checks += runs.sides("frexp", target, failure("subnormal"), "passed")
        checks += runs.sides("old", target, failure("ancient"), failure("ancient"))
    pull = PullRequest(url="https://github.com/o/r/pull/7", title="Fix frexp", base="b" * 40, head="a" * 40)
    image = ImageInfo(name="debian-13", arch="aarch64", digest="d" * 24, packages={"gcc": "14.2"})
    return runs.of(*checks, change=ChangeInfo(pulls=(pull,)), images=(image,), environment={"CFLAGS": "-O2"})


def test_the_comment_tells_the_story_in_order(reviewed):
    comment = render(reviewed, "comment")
    story = [
        "**FAILED**: the change breaks something",
        "`tail` regressed only at SVE-256",
        "`frexp` is fixed in all 2 cells that ran",
        "`old` still fails",
        "3 of 6 checks passed",
        "| `tail` | ✅ ok | ❌ REGRESSED |",
        "log of overrun",
        "lab repro",
        "a" * 40,
        "b" * 40,
        "**Emulated by QEMU 10.0:** aarch64/sve128, aarch64/sve256",
        "debian-13",
        "bench - Debian 12",
        "lab run demo.yaml",
    ]
    places = [comment.index(part) for part in story]
    assert places == sorted(places)


def test_the_full_report_has_easybuilds_sections(reviewed):
    report = render(reviewed, "markdown")
    titles = re.findall(r"^## (.*)", report, re.M)
    wanted = [
        "Test result",
        "Overview of checks",
        "Time info",
        "Lab info",
        "System info",
        "Packages",
        "Environment",
    ]
    assert [title for title in titles if title in wanted] == wanted
    assert all(fact in report for fact in ("gcc 14.2", "CFLAGS = -O2", "2026-03-01 10:00:00 UTC"))


def test_a_huge_run_fits_and_keeps_what_matters(runs):
    def failure(number):
        return {
            "outcome": "failed",
            "signature": str(number),
            "excerpt": f"error {number}\n" + ("é" * 200 + "\n") * 20,
        }

    checks = [side for n in range(1500) for side in runs.sides(f"old{n}", "x86_64", failure(n), failure(n))]
    checks += runs.sides("culprit", "aarch64/sve256", "passed", failure(-1))
    comment = render(runs.of(*checks), "comment")
    assert 50_000 < len(comment.encode()) <= 60_000
    assert all(
        part in comment for part in ("`culprit` regressed", "error -1", "Emulated by", "lab run demo.yaml")
    )
    assert re.search(r"Left out to fit a comment: .*excerpts of earlier failures \(1,500\)", comment)
    assert comment.count("<details>") == comment.count("</details>")


def merge_pr_sees(comment):
    """What `eb --merge-pr` makes of a comment."""
    if re.match(r"Test report by @\S+", comment):
        return "pass" if "SUCCESS" in comment else "failure" if "FAILED" in comment else "puzzle"
    return None


def test_easybuild_is_not_misled(runs):
    case = Case(name="returns SUCCESS", outcome="failed", excerpt="expected EXIT_SUCCESS")
    failed = runs.of(runs.check("SUCCESS", outcome="failed", cases=(case,)))
    comment = render(failed, "comment")
    assert "SUCCESS" not in comment
    assert shlex.split(re.search("lab repro.*", comment)[0])[-3:] == ["SUCCESS", "--case", "returns SUCCESS"]
    assert merge_pr_sees(render(failed, "easybuild")) == "failure"

    emulated = runs.check(target="aarch64/sve256")
    assert merge_pr_sees(render(runs.of(emulated), "comment")) is None
    assert merge_pr_sees(render(runs.of(emulated, shard="1/2"), "easybuild")) is None
    assert render(runs.of(emulated), "easybuild").splitlines() == [
        "Test report by @ada",
        "**SUCCESS**",
        "Build succeeded for 1 out of 1 (total: 0.0 s) (demo)",
        "bench - Debian 12, x86_64, Python 3.11.7; emulated by QEMU: aarch64/sve256",
        "No full test report was uploaded.",
    ]


PIECES = [
    "`",
    "```",
    "~~~",
    "|",
    "\\",
    "\n",
    "\r",
    " ",
    "<b>",
    "</details>",
    "<!--",
    "@octocat",
    "#12",
    "[a](b)",
]
PIECES += ["![a](b)", "*", "**", "_", "&#64;", "/merge", "# ", "- ", "a", "---", "http://a.example/"]


@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
@example("\\|")
@example("`a``@octocat`")
@settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
def test_text_from_logs_and_names_stays_text(runs, text):
    def shape(word, format):
        case = Case(name=word, outcome="failed", reason=word, excerpt=f"log {word}")
        check = runs.check(word, outcome="failed", cases=(case,), axes={"A": word}, metrics={"m": word})
        report = render(runs.of(check, notes=(word,), problems=(word,)), format)
        found = tokens(report)
        assert not any(re.search(r"@\w|#\d", token.content) for token in found if token.type == "text")
        assert sum(token.type == "text" and token.content == "❌ FAIL" for token in found) == 1
        return Counter(token.type for token in found if token.type not in ("text", "code_inline"))

    for format in ("comment", "markdown"):
        assert shape(f"{text}z", format) == shape("plain", format)


SECRETS = {
    "cloning https://ada:hunter2pw@example.org/r.git": "hunter2pw",
    "cloning https://ada:p@ss-word@example.org/r.git": "ss-word",
    "https://0123456789abcdef0123@example.org/r.git": "0123456789abcdef0123",
    "using ghp_" + "A1" * 18: "A1A1",
    "ghp_\x1b[1m" + "B2" * 18: "B2B2",
    "github_pat_" + "C3" * 20: "C3C3",
    "glpat-" + "D4" * 10: "D4D4",
    "AKIA" + "E5" * 8: "E5E5",
    "Authorization: Bearer opaque.value": "opaque.value",
    "GET /f?private_token=hidden-one&x=1": "hidden-one",
    "DEPLOY_PASSWORD=swordfish make": "swordfish",
    "-----BEGIN RSA PRIVATE KEY-----\n" + "F6" * 32 + "\n-----END RSA PRIVATE KEY-----": "F6F6",
    "leaked shapeless-value": "shapeless-value",
    "x" * 280 + " ghp_" + "G7" * 18: "G7G7",
}


@pytest.mark.parametrize("format", ["comment", "easybuild", "markdown", "junit", "html"])
def test_secrets_are_masked(runs, format, monkeypatch):
    monkeypatch.setenv("SITE_TOKEN", "shapeless-value")
    monkeypatch.setenv("HOME", "/home/ada")
    text = "\n".join([*SECRETS, "cc -I/home/ada/include /home/adam/a.c"])
    (runs.folder / "log").write_text(text)
    run = runs.of(
        runs.check(outcome="failed", excerpt=text, log="log"),
        command=("lab", "run", f"{Path.home()}/my scenario.yaml"),
        environment={"LICENCE_KEY": "abc-123"},
    )
    report = render(run, format)
    assert [secret for secret in (*SECRETS.values(), "/home/ada/", "abc-123") if secret in report] == []
    if format != "easybuild":
        assert "cc -I~/include /home/adam/a.c" in report
    if format == "comment":
        assert "lab run ~/'my scenario.yaml'" in report
