"""Run a search's candidates. Each try is an ordinary run in `steps/`, which is made only once."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lab.bisect.failure import Failure, Likeness, Observation
from lab.bisect.model import Inconclusive, Outcome, SearchStep
from lab.bisect.start import Candidate, edited
from lab.bisect.trials import Trials
from lab.errors import Interrupted, LabError, UsageError
from lab.execute.header import initial_results, with_spec
from lab.execute.session import Session
from lab.results import folder as results_folder
from lab.results.folder import Run
from lab.results.recorder import Recorder
from lab.runs import folders
from lab.spec.model import RunSpec
from lab.system.digests import digest
from lab.system.files import remove_tree
from lab.system.text import shorten

STEPS = "steps"
_MOST_LAB_ERRORS = 3
_TRIES_TO_LEARN = 3


class NotReproduced(Inconclusive):
    """The bad end does not fail as the run did."""


@dataclass
class _Tried:
    """A candidate's place in the order of the steps, and the run of each of its tries."""

    number: int
    runs: list[Run] = field(default_factory=list)


class Steps:
    """The candidates of one search, with their runs. `name` is the same when the search is resumed."""

    def __init__(
        self,
        session: Session,
        failure: Failure,
        folder: Path,
        name: str,
        *,
        any_failure: bool,
        figures_vary: bool,
        command: Sequence[str],
        on_step: Callable[[], None],
    ) -> None:
        self._session, self._failure, self._folder, self._name = session, failure, folder, name
        self._any_failure, self._command, self._on_step = any_failure, command, on_step
        self._tried: dict[Candidate, _Tried] = {}
        self._likeness = Likeness.learn(failure.item, (), figures_vary=figures_vary)
        self._figures_vary = figures_vary
        self._left: int | None = None
        self._errors_in_a_row = 0
        self.trials = Trials(self._attempt)
        if failure.is_build:
            # Each try is a whole build, so the run's own tries count.
            is_confirmed = failure.record.attempts.count("failed") >= 3
            self.trials = Trials(self._attempt, at_ends=1, in_proof=2 if is_confirmed else 3)
        if failure.item.verdict == "flaky" or {*failure.record.attempts} >= {"passed", "failed"}:
            self.trials.tries = 2

    def check_bad_end(self, bad: Candidate) -> None:
        """Raise NotReproduced unless `bad` has the failure."""
        self._left = None
        self._learn(bad)
        if not self.trials.reproduces(bad):
            self.require_no_lab_error([bad])
            why = f"The bad end, {bad}, does not fail as the run did: {self.describe(bad)}."
            raise NotReproduced(why, *self.hint([bad]))

    def check_ends(self, good: Candidate, bad: Candidate) -> None:
        """Run both ends. Raises Inconclusive unless `bad` has the failure and `good` passes."""
        self.check_bad_end(bad)
        if self.trials.outcome(good) != "good":
            self.require_no_lab_error([good])
            raise Inconclusive(f"The good end, {good}, does not pass: {self.describe(good)}.")
        self.trials.check_ends(good, bad)

    def test(self, candidate: Candidate, left: int) -> Outcome:
        """Return the outcome of `candidate`, after which about `left` steps will follow."""
        self._left = left
        return self.trials.outcome(candidate)

    def prove(self, good: Candidate, bad: Candidate) -> None:
        self._left = None
        with self._session.progress.doing("confirm it, with and without", brief=True):
            self.trials.prove(good, bad)

    def has_tried(self, candidate: Candidate) -> bool:
        return candidate in self._tried

    def run_of(self, candidate: Candidate) -> Run:
        """Return the run of the first try that had the failure, or else of the first."""
        seen = self.trials.seen[candidate]
        return self._tried[candidate].runs[seen.index("bad") if "bad" in seen else 0]

    def observation(self, candidate: Candidate) -> Observation:
        if candidate.obstacle:
            return Observation("untested", candidate.obstacle)
        return self._observe(self.run_of(candidate))

    def require_no_lab_error(self, candidates: Iterable[Candidate]) -> None:
        """Raise LabError if it was the lab's own trouble that left one of `candidates` untested."""
        for candidate in candidates:
            if (seen := self.observation(candidate)).state == "error":
                raise LabError(f"can't run {candidate}: {seen.reason}")

    def hint(self, candidates: Sequence[Candidate]) -> list[str]:
        """Return what to try, if any of `candidates` was skipped because it failed in another way."""
        seen = map(self.observation, candidates)
        if any(one.item and self._outcome(one) == "skip" for one in seen):
            return ["If that is the same fault, --any-failure counts every failure as the run's."]
        return []

    def describe(self, candidate: Candidate) -> str:
        """Return in a few words how `candidate` did."""
        return self._words(self.observation(candidate))

    @property
    def summary(self) -> tuple[SearchStep, ...]:
        return tuple(
            SearchStep(
                label=candidate.label,
                outcomes=tuple(self.trials.seen[candidate]),
                runs=tuple(str(run.folder.relative_to(self._folder)) for run in tried.runs),
                reason=self.observation(candidate).reason,
            )
            for candidate, tried in self._tried.items()
            if self.trials.seen[candidate]
        )

    @property
    def builds(self) -> int:
        runs = (run for tried in self._tried.values() for run in tried.runs)
        return sum(any(build.log and not build.cached for build in run.results.builds) for run in runs)

    def _learn(self, bad: Candidate) -> None:
        """See from the bad end's first tries what varies in the failure."""
        if self._tried or bad.spec is None:
            return
        failures = []
        for number in range(1, 2 if self._failure.is_build else _TRIES_TO_LEARN + 1):
            if (seen := self._observe(self._run(bad, number))).state in ("untested", "error"):
                break
            failures += [seen.item] if seen.item else []
        self._likeness = Likeness.learn(self._failure.item, failures, figures_vary=self._figures_vary)

    def _attempt(self, candidate: Candidate, number: int) -> Outcome:
        if candidate.obstacle:
            self._tried.setdefault(candidate, _Tried(len(self._tried) + 1))
        seen = self._observe(self._run(candidate, number)) if candidate.spec else self.observation(candidate)
        outcome = self._outcome(seen)
        earlier = self.trials.seen[candidate]
        if outcome not in earlier:
            left = f" (about {self._left} left)" if self._left and not earlier else ""
            again = f", try {number}" if earlier else ""
            step = f"step {self._tried[candidate].number}{again}{left}"
            self._session.progress.say(f"{outcome:8}{step}: {candidate}: {self._words(seen)}")
        self._errors_in_a_row = self._errors_in_a_row + 1 if seen.state == "error" else 0
        if self._errors_in_a_row == _MOST_LAB_ERRORS:
            raise LabError(f"can't run {candidate}: {seen.reason}")
        return outcome

    def _outcome(self, seen: Observation) -> Outcome:
        if seen.item and (self._any_failure or self._likeness.holds(seen.item)):
            return "bad"
        return "good" if seen.state == "passed" else "skip"

    def _words(self, seen: Observation) -> str:
        reason = shorten(" ".join((seen.reason or "").split()), 200)
        if seen.state == "failed":
            return "it fails" if self._outcome(seen) == "bad" else f"it fails in another way: {reason}"
        words = {"passed": "it passes", "untested": f"it can't be tested: {reason}"}
        return words.get(seen.state, f"the lab could not run it: {reason}")

    def _observe(self, run: Run) -> Observation:
        if run.results.problems:
            return Observation("error", run.results.problems[0])
        records = [one for one in self._failure.counterparts(run.results) if not one.reference_only]
        return self._failure.observe(records[0]) if records else Observation("untested", "it was left out")

    def _run(self, candidate: Candidate, number: int) -> Run:
        assert candidate.spec
        tried = self._tried.setdefault(candidate, _Tried(len(self._tried) + 1))
        if len(tried.runs) < number:
            ending = digest(self._name, candidate.key)[:10] + (f".try{number}" if number > 1 else "")
            there = next((self._folder / STEPS).glob(f"*-{ending}"), None)
            run = self._finished(there) if there else None
            if run is None:
                self._on_step()
                folder = there or self._folder / STEPS / f"{tried.number:02}-{ending}"
                with self._session.progress.doing(f"step {tried.number}: {candidate}", brief=True):
                    run = self._execute(self._for_try(candidate.spec, number), folder, keep=number == 1)
            tried.runs.append(run)
        return tried.runs[number - 1]

    def _finished(self, folder: Path) -> Run | None:
        """Return the run in `folder`, unless it was cut short or spoiled by the lab's own trouble."""
        with suppress(UsageError):
            run = results_folder.read(folder)
            if run.results.result != "interrupted" and self._observe(run).state != "error":
                return run
        remove_tree(folder)
        return None

    def _for_try(self, spec: RunSpec, number: int) -> RunSpec:
        """Return the spec for try `number`.

        A build gets a new key each time, or it would be found in the cache.
        """
        if number == 1 or not self._failure.is_build:
            return spec
        sides = (edited(side, env=side.env | {"LAB_TRY": f"{self._name}.{number}"}) for side in spec.sides)
        return spec.model_copy(update={"sides": tuple(sides)})

    def _execute(self, spec: RunSpec, folder: Path, *, keep: bool) -> Run:
        session = self._session
        folder.mkdir(parents=True)
        header = initial_results(spec.scenario, session.runtimes.main.machine(), self._command)
        recorder = Recorder(Run(folder, with_spec(header, spec)))
        try:
            if keep:
                folders.keep_spec(spec, folder, session.inputs)
            build = self._failure.record.name if self._failure.is_build else None
            session.run(spec, recorder, search=self._name, build=build)
        except (Interrupted, KeyboardInterrupt):
            recorder.finish(interrupted=True)
            raise
        except (LabError, UsageError) as error:
            recorder.extend("problems", [error.message])
        return recorder.finish()
