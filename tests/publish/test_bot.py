import os
import shutil
import subprocess
from functools import partial

import pytest

from lab.errors import UsageError
from lab.publish.bot.request import BotRequest, addressed, parse
from lab.publish.bot.service import _end_with_parent
from tests.forges.stand_in import Answer
from tests.forges.widget import BREAK, FIX, scenario

ASK = "@labbot please test"


def arguments(forge, *more, scenarios=("widget.yaml",)):
    kind = type(forge).__name__.lower()
    return ["bot", forge.url, *scenarios, "--forge", kind, "--allow", "Maintainer,other", *more]


def poll(lab, forge, *more, **options):
    return lab(*arguments(forge, "--once", *more, **options))


def test_it_tests_the_commit_that_was_asked_about_and_only_once(lab, forge):
    asked = forge.push(1, FIX)
    forge.say(1, "stranger", ASK)
    forge.say(1, "maintainer", f"> {ASK}\nWho are you?")
    forge.say(1, "maintainer", f"Looks good.\r\n\r\n{ASK}\r\n")
    forge.push(1, BREAK)
    assert poll(lab, forge).status == 0
    [answer] = forge.said()
    assert all(
        part in answer for part in ("**SUCCESS**", asked, "has moved since the run", "by `maintainer`")
    )
    assert "--out" not in answer
    assert forge.statuses[-1] == (asked, "labbot/widget", "success")
    assert forge.statuses[0][2] in ("pending", "running")

    poll(lab, forge)
    shutil.rmtree(lab.folder / "state")
    poll(lab, forge)
    assert (len(forge.said()), len(forge.statuses)) == (1, 2)


def test_a_scenario_with_another_pull_request_on_a_target(lab, github):
    head = github.push(1, FIX)
    github.push(2, BREAK)
    lab.write("more/second.yaml", scenario(f"{{git: {github.url}.git}}"))
    github.say(1, "other", f"{ASK} second with #2 on aarch64/sve256")
    poll(lab, github, "--comment-only", "--", "--fail-on", "regression", scenarios=("widget.yaml", "more"))
    [answer] = github.said()
    assert "`half` regressed on aarch64/sve256" in answer
    assert github.statuses[-1] == (head, "labbot/second with #2 on aarch64/sve256", "failure")
    assert (github.said(2), github.uploads) == ([], {})


def test_what_it_will_not_do_gets_an_answer(lab, gitlab):
    gitlab.push_main({"widget.yaml": scenario("{path: .}")})
    gitlab.push(1, {"widget.yaml": scenario("{path: .}", "network: true")})
    for words in (" widgit", " with everything", " with #404", ""):
        gitlab.say(1, "maintainer", ASK + words)
    edited = gitlab.say(1, "maintainer", ASK)
    edited["updated_at"] = gitlab.now()
    assert poll(lab, gitlab, scenarios=[gitlab.checkout / "widget.yaml"]).status == 0
    reasons = [
        "did you mean `widget`",
        "is not a pull request",
        "there is no pull request",
        "the network",
        "edited",
    ]
    for reason, answer in zip(reasons, gitlab.said(), strict=True):
        assert "There is no result" in answer and reason in answer
    assert [state for _, _, state in gitlab.statuses] == ["running", "canceled"]


def test_without_a_record_of_pushes_it_does_not_guess(lab, github):
    github.push(1, FIX)
    github.say(1, "maintainer", ASK)
    github.push(1, BREAK)
    github.mishaps.append(("GET", "/activity", Answer(404, "Not Found")))
    poll(lab, github)
    assert "can't tell which commit of #1" in github.said()[0]
    assert github.statuses == []


def test_a_killed_bot_and_a_failing_forge_lose_no_request(lab, gitlab):
    gitlab.push(1, FIX)
    gitlab.say(1, "maintainer", ASK)
    with lab.start(*arguments(gitlab)) as bot:
        next(line for line in bot.stderr if line.startswith("Testing"))
        bot.kill()
    assert gitlab.said() == []

    gitlab.mishaps.append(("POST", "/notes", Answer(502, "Bad Gateway")))
    assert poll(lab, gitlab).status == 3
    [results] = lab.folder.glob("state/lab/bot/*/runs/*/results.json")
    made = results.stat().st_mtime_ns
    assert poll(lab, gitlab).status == 0
    assert ["**SUCCESS**" in answer for answer in gitlab.said()] == [True]
    assert results.stat().st_mtime_ns == made


@pytest.mark.parametrize("has_died", [False, True])
def test_a_run_does_not_start_if_the_bot_has_just_died(has_died):
    prepare = partial(_end_with_parent, os.getpid() + has_died)
    assert subprocess.run(["true"], preexec_fn=prepare, check=False).returncode == has_died


def test_it_keeps_polling_and_runs_alone(lab, gitlab):
    gitlab.push(1, FIX)
    with lab.start(*arguments(gitlab, "--interval", "100ms")) as bot:
        try:
            assert "Watching" in bot.stderr.readline()
            assert "another bot is using" in poll(lab, gitlab).stderr
            gitlab.say(1, "maintainer", f"{ASK} nothing")
            assert "Answered" in bot.stderr.readline()
        finally:
            bot.terminate()
            bot.communicate()
    assert bot.returncode == 130


def test_its_runs_can_not_be_told_to_trust(lab, github):
    done = poll(lab, github, "--", "--trust-pr")
    assert (done.status, "--trust-pr can't be among" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("@Bot, please test this.", BotRequest()),
        (
            "@bot please test `a.yaml` on x86_64, aarch64/sve*",
            BotRequest("a.yaml", (), ("x86_64", "aarch64/sve*")),
        ),
        ("@bot please test with #1 and !2 at abcdef1", BotRequest(None, (1, 2), (), "abcdef1")),
        ("@bot2 please test", None),
        ("@bot please testify", None),
        ("Type @bot please test", None),
        ("```\n@bot please test\n```", None),
        ("<!--\n@bot please test\n-->", None),
        ("    @bot please test", None),
    ],
)
def test_requests(body, expected):
    words = addressed(body, "bot")
    assert (None if words is None else parse(words)) == expected


@pytest.mark.parametrize("words", ["--trust-pr", "on --mount=a=/", "a b", "with", "on $(id)", "at main"])
def test_words_that_are_no_request(words):
    with pytest.raises(UsageError):
        parse(words)
