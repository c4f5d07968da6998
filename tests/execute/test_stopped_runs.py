"""A stopped run shows what it has, and `--resume` does not repeat it."""

import json
import signal

import pytest

from lab.reports import FORMATS
from tests.execute.script_suites import SUITES, by_script, suite_of_scripts
from tests.support import diff, wait_until

GATE = ("--mount", "gate=gate")
WAITS = "until test -e /gate/open; do sleep 0.1; done"
# These would fail if they ran again after the stop.
ONCE = "test ! -e /gate/open"


def stop_when(lab, is_far_enough, *arguments, number=signal.SIGINT):
    def unfinished():
        file = lab.folder / "run/results.json"
        return json.loads(file.read_text())["unfinished"] if file.exists() else []

    (lab.folder / "gate").mkdir()
    with lab.start("run", *arguments, *GATE, "--jobs", "1", "--out", "run") as child:
        wait_until(lambda: is_far_enough(unfinished()) or child.poll() is not None)
        child.send_signal(number)
        return child.communicate()[0]


def resume(lab):
    lab.write("gate/open", "")
    done = lab("run", "--resume", "run", *GATE)
    done.folder = lab.folder / "run"
    return done


def waits_alone(tries):
    return bool(tries) and ["waits" in name for name in tries[-1]["running"]] == [True]


@pytest.mark.parametrize("format", SUITES)
def test_finished_cases_are_shown_and_not_run_again(lab, format):
    scripts = {"bad": "false", "good": ONCE, "waits": WAITS, "z": "true"}
    scenario = suite_of_scripts(lab, format, scripts, "mounts: [gate]")
    report = stop_when(lab, waits_alone, scenario)
    assert "no check ran" not in report and "unconfirmed" in report, report
    for words in (r"bad", "good", "was running"):
        assert words in report, report

    done = resume(lab)
    outcomes = {name: case["outcome"] for name, case in by_script(done.check()).items()}
    assert outcomes == {"bad": "failed", "good": "passed", "waits": "passed", "z": "passed"}, done
    assert (done.status, done.results["unfinished"]) == (1, [])


def test_a_killed_run_keeps_its_tries_for_every_format_and_for_the_verdict(lab):
    scripts = {"bad": "echo error: old; false", "good": "true", "waits": ONCE}
    scenario = suite_of_scripts(lab, "make", scripts, "mounts: [gate]")
    lab.write(scenario, (lab.folder / scenario).read_text().replace("2s", "1h"))
    lab.write("wait.patch", diff("waits.sh", f"#!/bin/sh\n{ONCE}\n", f"#!/bin/sh\n{WAITS}\n"))
    stop_when(
        lab, lambda tries: tries[1:] and waits_alone(tries), scenario, "--patch", "wait.patch", number=9
    )
    for format in set(FORMATS) - {"easybuild", "json"}:
        report = lab("report", "run", "--format", format).stdout
        assert all(word in report for word in ("bad.sh", "good.sh", "waits.sh", "unconfirmed")), format

    done = resume(lab)
    verdicts = {name: case["verdict"] for name, case in by_script(done.check(side="patched")).items()}
    assert verdicts == {"bad": "still-failing", "good": "unchanged", "waits": "unchanged"}, done
    assert done.check(side="patched")["verdict"] == "still-failing"


@pytest.mark.parametrize("format", ["make", "ctest"])
def test_a_case_that_needs_an_earlier_ones_file_does_not_fail_for_the_stop(lab, format):
    scripts = {"a": "touch made", "waits": f"{WAITS}; test -e made"}
    stop_when(lab, waits_alone, suite_of_scripts(lab, format, scripts, "mounts: [gate]"))
    assert resume(lab).status == 0
