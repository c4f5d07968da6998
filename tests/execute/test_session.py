"""One session runs many specs, as a search over commits or hunks does."""

from lab.execute.header import initial_results, with_spec
from lab.execute.options import Options
from lab.execute.session import Session
from lab.results.folder import Run
from lab.results.recorder import Recorder
from lab.scenario.load import load
from lab.sources.fetch import Fetcher
from lab.spec.request import Request
from lab.spec.resolve import resolve


def test_nothing_of_one_run_reaches_the_next(lab, monkeypatch):
    monkeypatch.setenv("LAB_CACHE", str(lab.cache))
    scenario = lab.write(
        "scenario.yaml",
        """
        sources: {s: {path: s}}
        targets: sve256
        mounts: [data]
        build: $CC -DN=$(cat /data/n) $SRC/s/t.c
        checks: {name: t, run: ./a.out}
        """,
    )
    steps = [
        ("N", "0", False),
        ("N", "1", False),
        ("N - 1", "1", True),
        ("N;;)", "1", True),
        ("0", "1", True),
    ]
    outcomes = []
    with Session(Options(mounts={"data": lab.folder / "data"})) as session:
        for number, (status, mounted, incremental) in enumerate(steps):
            lab.write("s/t.c", f"int main(void) {{ return {status}; }}\n")
            lab.write("data/n", mounted)
            fetcher = Fetcher(session.inputs, session.progress)
            spec = resolve(load(scenario), Request(incremental=incremental), fetcher)
            (folder := lab.folder / f"step{number}").mkdir()
            header = with_spec(initial_results(spec.scenario, *session.machines(), ()), spec)
            session.run(spec, sink := Recorder(Run(folder, header)))
            outcomes += [check.outcome for check in sink.finish().results.checks]
    assert outcomes == ["passed", "failed", "passed", "blocked", "passed"]
