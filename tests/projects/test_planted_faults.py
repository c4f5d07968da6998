"""A slice of `benchmarks.faults`: verdicts on a real project, against the project's own commands."""

from benchmarks import faults


def test_the_lab_agrees_with_the_projects_own_commands(lab, monkeypatch):
    monkeypatch.setenv("LAB_CACHE", str(lab.cache))
    changes = ("comment", "syntax error", "crash on aarch64", "lost test on aarch64")
    trials = list(faults.trials(lab.folder, "jsmn", changes))
    assert [trial.oracle for trial in trials] == [[], ["aarch64", "x86_64"], ["aarch64"], ["aarch64"]]
    assert [trial for trial in trials if not trial.is_right] == []
