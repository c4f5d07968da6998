"""Workers as Slurm jobs: one for each build, and an array for the checks that share their builds."""

import re
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby

from lab.errors import Interrupted, LabError, Lost
from lab.execute.session import Session
from lab.hosts.connection import Connection
from lab.hosts.launcher import Jobs, WorkerFailure, worker_command
from lab.hosts.remote.messages import Part, WorkerState
from lab.hosts.shards import Sides, divided, in_order
from lab.plan.model import Plan, by_sides
from lab.system.digests import digest
from lab.targets import cpuinfo
from lab.targets.model import Observed

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 60.0
# A network file system may show a node's last files this much later.
_LATE_FILES = 90.0
_CPUS = 4
_FINAL_STATES = {
    "COMPLETED": "ended without its results",
    "CANCELLED": "was cancelled",
    "FAILED": "failed",
    "TIMEOUT": "ran out of time; raise `time` in the host's address",
    "DEADLINE": "missed its deadline",
    "OUT_OF_MEMORY": "ran out of memory; raise `mem` in the host's address",
    "PREEMPTED": "was pre-empted",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
    "UNKNOWN": "is no longer known",
}
_WORTH_RETRYING = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
_DESCRIBE_NODE = (
    f'echo "lab-node $(uname -m) $(getconf PAGESIZE) $(cat {cpuinfo.SVE_LENGTH} 2> /dev/null)"\n'
    "sed '/^$/q' /proc/cpuinfo\necho lab-node end\n"
)
# A site's prologue and epilogue print to the same file.
_NODE = re.compile(r"lab-node (\w+) (\d+) (\d*)\n(.*)^lab-node end$", re.MULTILINE | re.DOTALL)


class Slurm:
    """A launcher that submits workers as Slurm jobs."""

    pause = 1.0

    def __init__(self, connection: Connection, session: Session) -> None:
        self._connection, self._session, self._address = connection, session, connection.address
        self._cpus = self._address.jobs or session.options.jobs
        self._states: dict[str, tuple[str, str]] = {}
        self._ended: dict[str, float] = {}
        self._next_poll, self._between_polls = 0.0, _FIRST_PAUSE

    def _command(self, *argv: str, stdin: str = "") -> str:
        status, printed = self._connection.call("command", argv, stdin)
        if status:
            raise LabError(f"{argv[0]} failed on {self._address.label}: {printed}")
        return str(printed)

    def _submit(self, script: str, output: str, *options: str) -> str:
        root = self._connection.remote.root
        words = ["--parsable", "--job-name=lab", "--nodes=1", "--ntasks=1", f"--chdir={root}"]
        # The lab itself sends in again only what is left.
        words += ["--no-requeue", "--kill-on-invalid-dep=yes", f"--output={output}", *options]
        words += [f"--{key}={value}" for key, value in self._address.sbatch.items()]
        self._next_poll, self._between_polls = time.monotonic() + _FIRST_PAUSE, _FIRST_PAUSE
        output = self._command("sbatch", *words, stdin=f"#!/bin/sh\n{script}")
        # --parsable prints ID or ID;CLUSTER, and a site's wrapper may add lines of its own.
        if len(ids := re.findall(r"^(\d+)(?:;\S+)?$", output, re.MULTILINE)) != 1:
            raise LabError(
                f"can't tell the job's id from what sbatch printed on {self._address.label}: {output[-300:]}",
                hint="The job may be in the queue; `squeue --name lab` shows it.",
            )
        return str(ids[0])

    def machine(self) -> Observed:
        """Return the compute nodes' CPU. A job probes it once a day, since login nodes often differ."""
        folder = f"nodes/{digest(self._address.sbatch, str(date.today()))}"
        if not (node := _NODE.search(self._connection.call("read", f"{folder}/facts"))):
            self._connection.call("write", {f"{folder}/facts": ""})
            node = self._wait_for_node(self._submit(_DESCRIBE_NODE, f"{folder}/facts"), f"{folder}/facts")
        return cpuinfo.described(node[1], node[4], node[3], int(node[2]))

    def _wait_for_node(self, job: str, file: str) -> re.Match[str]:
        with self._session.progress.doing(f"ask a node of {self._address.label} for its CPU") as detail:
            while not (node := _NODE.search(printed := str(self._connection.call("read", file)))):
                last_line = printed.strip().rpartition("\n")[2]
                worker = WorkerState(messages=0, locked=False, activity="", last_line=last_line)
                if failure := self.failures({"": job}, {"": worker}).get(""):
                    hint = "The nodes must share the cache's folder; see `cache`."
                    raise LabError(failure.reason, hint=hint)
                detail(self.queue())
                if self._session.cache.stop.wait(0.5):
                    self.cancel("", {"": job})
                    raise Interrupted
        return node

    def divide(self, plan: Plan) -> list[Part]:
        builds = by_sides(plan.every_build.values())
        names = {place: f"build{number}" for number, place in enumerate(builds)}
        parts = [
            Part(
                name=names[place],
                builds=tuple(side.id for side in sides),
                after=tuple({names[need.id.unsided]: None for side in sides for need in side.prerequisites}),
            )
            for place, sides in builds.items()
        ]
        arrays: dict[tuple[tuple[str, ...], bool], list[Sides]] = defaultdict(list)
        for sides in (groups := in_order(plan)):
            cells = [cell for cell in sides if cell.runs]
            cells += [plan.references[cell.reference] for cell in cells if cell.reference]
            after = sorted(
                {names[build.id.unsided] for cell in cells for build in (*cell.builds, *cell.copies)}
            )
            timed = any(cell.check.kind.exclusive and not cell.cpu.emulated for cell in cells)
            arrays[tuple(after), timed].append(sides)
        limit = self._array_limit()
        for number, ((waits_for, timed), members) in enumerate(arrays.items()):
            count = max(1, min(len(members), limit, self._address.tasks * len(members) // len(groups)))
            for index, chunk in enumerate(filter(None, divided(members, [1] * count, plan.spec.times))):
                ids = tuple(cell.id for sides in chunk for cell in sides)
                name = f"{'timed' if timed else 'checks'}{number}-{index}"
                parts.append(Part(name=name, checks=ids, after=waits_for))
        # A build that only patched has may come after one that needs it.
        return sorted(parts, key=lambda part: (not part.builds, len(part.after) * bool(part.builds)))

    def _array_limit(self) -> int:
        """Return the most tasks that a job array may have, or 0 if the site allows no arrays."""
        config = self._command("scontrol", "show", "config")
        limits = re.findall(r"(?:^MaxArraySize *= *|\bmax_array_tasks=)(\d+)", config, re.MULTILINE)
        return min(map(int, limits), default=0)

    def _cpus_per_task(self) -> int:
        if self._cpus is None:
            partition = self._address.sbatch.get("partition")
            options = [f"--partition={partition}"] if partition else []
            printed = self._command("sinfo", "-h", "-N", "-o", "%c", *options)
            self._cpus = min([_CPUS, *map(int, re.findall(r"^(\d+)\+? *$", printed, re.MULTILINE))])
        return self._cpus

    def start(self, batch: str, parts: Sequence[Part], jobs: dict[str, str]) -> None:
        command = shlex.join(worker_command(self._connection, self.machine().arch, batch, self._session))
        for stem, group in groupby(parts, lambda part: part.name.partition("-")[0]):
            first, *others = members = list(group)
            options = [f"--cpus-per-task={self._cpus_per_task()}"]
            if stem.startswith("timed"):
                options.append("--exclusive")
            if first.after:
                options.append(f"--dependency=afterok:{':'.join(jobs[name] for name in first.after)}")
            if others:
                script = f"exec {command} {stem}-$SLURM_ARRAY_TASK_ID\n"
                job = self._submit(script, f"{batch}/{stem}-%a/output", f"--array=0-{len(others)}", *options)
                jobs |= {part.name: f"{job}_{index}" for index, part in enumerate(members)}
            else:
                script = f"exec {command} {first.name}\n"
                jobs[first.name] = self._submit(script, f"{batch}/{first.name}/output", *options)

    def failures(self, jobs: Jobs, workers: Mapping[str, WorkerState]) -> Mapping[str, WorkerFailure]:
        # Only by the poll before this one, which came before `workers` were read.
        found = {name: end for name in workers if (end := self._failure(jobs[name], workers[name]))}
        self._states = {job: state for job, state in self._states.items() if job in jobs.values()}
        if time.monotonic() >= self._next_poll:
            self._poll(set(jobs.values()))
        return found

    def _failure(self, job: str, worker: WorkerState) -> WorkerFailure | None:
        state, why = self._states.get(job, ("", ""))
        if state not in _FINAL_STATES:
            return None
        now = time.monotonic()
        if state == "COMPLETED" and now < self._ended.setdefault(job, now) + _LATE_FILES:
            return None
        details = "; ".join(filter(None, [state, why if why != "None" else "", worker.last_line]))
        reason = f"Slurm job {job} {_FINAL_STATES[state]} ({details})"
        return WorkerFailure(reason, worth_retrying=state in _WORTH_RETRYING, out_of_time=state == "TIMEOUT")

    def _poll(self, jobs: set[str]) -> None:
        """Read all jobs' states with one `squeue`, and poll less often while nothing changes."""
        before, user = self._states, self._connection.remote.host.user
        argv = ["squeue", "-h", "-r", "-t", "all", "-u", user, "-n", "lab", "-o", "%i|%T|%r"]
        try:
            listed = self._command(*argv)
        except Lost:
            raise
        except LabError as error:  # A busy controller is no reason to give up on its jobs.
            self._session.progress.say(error.message)
        else:
            states = dict(_rows(listed))
            if forgotten := jobs - states.keys():
                states |= self._accounted(forgotten)
            self._states = {job: states.get(job) or _from_array(job, listed) for job in jobs}
        self._between_polls = _FIRST_PAUSE if self._states != before else self._between_polls * 1.5
        self._next_poll = time.monotonic() + min(self._between_polls, _LONGEST_PAUSE)

    def _accounted(self, jobs: set[str]) -> dict[str, tuple[str, str]]:
        argv = ["sacct", "-n", "-P", "-X", "-o", "JobID,State,Reason", "-j", ",".join(sorted(jobs))]
        status, printed = self._connection.call("command", argv, "")
        return {} if status else dict(_rows(printed))

    def queue(self) -> str:
        counts = Counter(
            state.lower() + (f" ({why})" if state == "PENDING" else "")
            for state, why in self._states.values()
        )
        return ", ".join(f"{count} {words}" for words, count in sorted(counts.items()))

    def cancel(self, batch: str, jobs: Jobs) -> None:
        if jobs:
            whole_jobs = {job.partition("_")[0] for job in jobs.values()}
            self._connection.call("command", ["scancel", *whole_jobs], "")
        self._next_poll, self._between_polls = time.monotonic() + 1, _FIRST_PAUSE


def _rows(text: str) -> Iterator[tuple[str, tuple[str, str]]]:
    for job, state, why in re.findall(r"^(\d\S*?)\|(\w+)[^|\n]*\|(.*)$", text, re.MULTILINE):
        yield job, (state, why)


def _from_array(job: str, listed: str) -> tuple[str, str]:
    """Return a task's state from its array's line, which tasks cancelled before their start share."""
    array = job.partition("_")[0]
    shared = (state for name, state in _rows(listed) if name == array or name.startswith(f"{array}_["))
    return next(shared, ("UNKNOWN", ""))
