"""Read new comments, run what they ask for, and answer."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import Interrupted, LabError, UsageError, unknown
from lab.forges.client import Refused
from lab.forges.connect import look_up
from lab.forges.forge import Comment, Forge, State
from lab.publish.bot.ledger import BotRun, Ledger
from lab.publish.bot.request import BotRequest, addressed, parse
from lab.publish.publication import Publication, PublishOptions, earlier_comment, marked, marker
from lab.reports import facts
from lab.reports.markup import block, code, link
from lab.reports.masking import Masker
from lab.results import folder
from lab.results.folder import Run
from lab.system.digests import digest
from lab.system.files import remove_tree

# A forge may list a comment a little after it lists a later one.
_OVERLAP = timedelta(minutes=5)
_MOST_STARTS = 2
_MOST_FAILED_ANSWERS = 5
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `lab bot`."""

    name: str
    allowed: frozenset[str]
    """The users who may ask, in lower case."""
    scenarios: tuple[Path, ...]
    """Files and folders. The first file is for a request that names none. With none, no scenario is used."""
    upload: bool | None
    options: tuple[str, ...]
    """The options to add to every `lab run`."""
    timeout: float

    def scenario(self, request: BotRequest) -> Path | None:
        """Return the scenario to run, or None to test the pull request's own project or easyconfigs."""
        name = request.scenario
        if not self.scenarios:
            if name:
                raise UsageError(f"this bot has no scenarios, and `{name}` is no easyconfig")
            return None
        name = name or " ".join(request.easyconfigs) or None
        files = [path for path in self.scenarios if not path.is_dir()]
        folders = [path for path in self.scenarios if path.is_dir()]
        found = [*files, *(file for path in folders for file in sorted(path.glob("*.y*ml")))]
        known = {path.stem: path for path in reversed(found)}
        if name is None:
            if files or len(found) == 1:
                return found[0]
            raise UsageError(f"name a scenario: {', '.join(sorted(known)[:50])}")
        stem = Path(name).name.removesuffix(".yaml").removesuffix(".yml")
        if stem in known:
            return known[stem]
        if folders:
            # The pull request may be the one that adds it.
            return folders[0] / f"{stem}.yaml"
        raise UsageError(unknown("scenario", name, known))


@dataclass(frozen=True)
class Bot:
    """Polls one repository for requests, runs each, and posts its report."""

    forge: Forge
    settings: Settings
    ledger: Ledger
    cache: Cache
    say: Callable[[str], None]

    def poll(self) -> bool:
        """Do all that has been asked. False if the forge failed, and something waits for the next poll."""
        state = self.ledger.state
        fine = self._try(self._read_comments)
        for number in list(state.jobs):
            fine &= self._try(lambda: self._finish(number, state.jobs[number]))  # noqa: B023
        self.ledger.drop_old_runs()
        return fine

    def _try(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except LabError as error:
            if isinstance(error, Refused) and error.status == 401:
                raise
            self.say(f"Will try again at the next poll: {error}")
            return False
        finally:
            self.ledger.save()
        return True

    def _key(self, request: int) -> str:
        return digest(self.settings.name.lower(), request)

    def _read_comments(self) -> None:
        state = self.ledger.state
        comments = [one for one in self.forge.comments_since(state.since) if one.created >= state.since]
        for comment in sorted(comments, key=lambda one: one.id):
            words = None if marked(comment.body) else addressed(comment.body, self.settings.name)
            if words is None or comment.id in state.taken:
                continue
            if comment.author.lower() not in self.settings.allowed:
                self.say(f"Ignoring {comment.url}: {comment.author} is not allowed")
            elif not earlier_comment(self.forge, comment.pull, self._key(comment.id)):
                job = BotRun(pull=comment.pull, author=comment.author, url=comment.url)
                try:
                    self._plan(job, comment, words)
                except UsageError as error:
                    job.refusal, job.ended = str(error), True
                state.jobs[comment.id] = job
            state.taken.add(comment.id)
        # By the forge's clock, which need not agree with this machine's.
        state.since = max([state.since, *(one.created - _OVERLAP for one in comments)])
        state.taken &= {one.id for one in comments} | state.jobs.keys()

    def _plan(self, job: BotRun, comment: Comment, words: str) -> None:
        # Others can edit a comment, and it would not be known which commit its author had seen.
        if comment.edited:
            raise UsageError("the comment has been edited", hint="Ask in a new one.")
        try:
            request = parse(words)
        except UsageError as error:
            what = "SCENARIO" if self.settings.scenarios else "X.eb..."
            usage = f"@{self.settings.name} please test [{what}] [with #123] [on TARGET] [at COMMIT]"
            raise UsageError(error.message, hint=f"Write: {usage}") from None
        scenario = self.settings.scenario(request)
        arguments, heads = [], []
        for number in dict.fromkeys([comment.pull, *request.together]):
            pull = look_up(self.forge.repository.pull(number))
            head = self.forge.head_at(number, comment.created)
            if head is None and pull.updated and pull.updated <= comment.created:
                head = pull.head
            if number == comment.pull and request.commit:
                known = [one for one in (head, pull.head) if one and one.startswith(request.commit)]
                head = next(iter(known), request.commit)
            if head is None or len(head) < 40:
                hint = "Ask again, with `at` and the commit's whole name." if number == comment.pull else None
                raise UsageError(f"can't tell which commit of #{number} you asked about", hint=hint)
            heads.append(head)
            arguments.append(f"--pr={pull.address.url}@{head}")
        targets = (f"--target={target}" for target in request.targets)
        job.arguments = [*request.easyconfigs, *arguments, *targets]
        job.scenario, job.commit = str(scenario or ""), heads[0]
        title = scenario.stem if scenario else "pull-request"
        job.context = f"{self.settings.name}/{title}{request.qualifiers}"[:250]

    def _finish(self, number: int, job: BotRun) -> None:
        out = self.ledger.run_folder(number)
        if not job.ended and not _finished(out):
            if job.starts >= _MOST_STARTS:
                job.refusal = f"the bot was stopped {job.starts} times while it ran this request"
            else:
                self._status(job, "pending", "Testing", job.url)
                job.starts += 1
                self.ledger.save()
                self.say(f"Testing {job.commit[:12]} for {job.url}")
                job.refusal = self._run(job, out)
        job.ended = True
        self.ledger.save()
        try:
            self._answer(number, job, None if job.refusal else _finished(out))
        except (Refused, UsageError) as error:
            # The pull request may have been locked or deleted.
            job.failed_answers += 1
            if job.failed_answers < _MOST_FAILED_ANSWERS:
                raise LabError(error.message, hint=error.hint) from None
            self.say(f"Giving up on answering {job.url}: {error.message}")
        del self.ledger.state.jobs[number]

    def _run(self, job: BotRun, out: Path) -> str:
        """Run `lab run` in a child process. Return why it left no results, or "" if it did."""
        remove_tree(out)
        scenario = [job.scenario] if job.scenario else []
        command = ["run", *scenario, *job.arguments, *self.settings.options, f"--out={out}"]
        with self.cache.scratch() as scratch, (scratch / "stderr").open("w+", errors="replace") as stderr:
            # -P: the working folder may be a checkout, and its files are not the lab's modules.
            paths = filter(None, [str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH")])
            with subprocess.Popen(
                [sys.executable, "-P", "-m", "lab", *command],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                start_new_session=True,
                preexec_fn=partial(_end_with_parent, os.getpid()),
            ) as child:
                try:
                    child.wait(self.settings.timeout)
                except BaseException as error:
                    child.send_signal(signal.SIGINT)
                    child.wait()
                    if isinstance(error, subprocess.TimeoutExpired):
                        return f"the run was stopped after {facts.duration(self.settings.timeout)}"
                    raise
            if child.returncode == Interrupted.exit_code:
                raise LabError("the run was interrupted")
            stderr.seek(0)
            last = "".join(stderr.readlines()[-20:]).strip()
        return "" if _finished(out) else last or f"lab run ended with status {child.returncode}"

    def _answer(self, number: int, job: BotRun, run: Run | None) -> None:
        asked = f"{link('Asked', job.url)} by {code(job.author)}."
        key = self._key(number)
        if run:
            options = PublishOptions(upload=self.settings.upload, answering=key, preface=asked)
            to = [self.forge.repository.pull(job.pull)]
            [(comment, _)] = Publication(run, to, options, self.cache, self.say).send()
            state: State = "error" if run.results.result == "interrupted" else run.results.result
            self._status(job, state, "; ".join(facts.totals(run.results)), comment.url)
        else:
            why = Masker(None, filter(None, [self.forge.token]))(job.refusal or "the run's folder has gone")
            parts = [f"**There is no result.** {asked}", block(why[-4000:]), marker(key)]
            earlier = earlier_comment(self.forge, job.pull, key)
            comment = earlier or self.forge.write_comment(job.pull, "\n\n".join(parts))
            self._status(job, "error", "There is no result", comment.url)
        self.say(f"Answered: {comment.url}")

    def _status(self, job: BotRun, state: State, description: str, url: str) -> None:
        if not job.commit:
            return
        try:
            self.forge.set_status(job.pull, job.commit, job.context, state, description, url)
        except Refused as refusal:
            # A status takes the right to push, and the report is worth having without one.
            self.say(f"Can't set a commit status: {refusal.message}")


def _finished(out: Path) -> Run | None:
    try:
        run = folder.read(out)
    except UsageError:
        return None
    return None if run.results.result == "interrupted" else run


def _end_with_parent(parent: int) -> None:
    """Have this process killed when the bot dies, so that it can't write to the next bot's run folder."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:  # It died before that took effect.
            os._exit(1)
