"""Workers as Slurm jobs: one for each build, and an array for the checks that share their builds."""

import re
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby

from lab.cache import digest
from lab.errors import Interrupted, LabError, Lost
from lab.execute.run import by_place
from lab.execute.workshop import Workshop
from lab.hosts.launcher import Ending, Jobs, worker_command
from lab.hosts.link import Link
from lab.hosts.remote.messages import Part, Sight
from lab.hosts.shards import Sides, in_order
from lab.plan import Plan
from lab.targets import cpuinfo
from lab.targets.model import Observed

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 60.0
# A network file system may show a node's last files this much later.
_LATE_FILES = 90.0
_CPUS = 4
_ENDS = {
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
_NOT_ITS_DOING = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
_DESCRIBE_NODE = (
    f'echo "lab-node $(uname -m) $(getconf PAGESIZE) $(cat {cpuinfo.SVE_LENGTH} 2> /dev/null)"\n'
    "sed '/^$/q' /proc/cpuinfo\necho lab-node end\n"
)
# A site's prologue and epilogue print to the same file.
_NODE = re.compile(r"lab-node (\w+) (\d+) (\d*)\n(.*)^lab-node end$", re.MULTILINE | re.DOTALL)


class Slurm:
    pause = 1.0

    def __init__(self, link: Link, shop: Workshop) -> None:
        self._link, self._shop, self._address = link, shop, link.address
        self._cpus = self._address.jobs or shop.options.jobs
        self._states: dict[str, tuple[str, str]] = {}
        self._ended: dict[str, float] = {}
        self._next_poll, self._between_polls = 0.0, _FIRST_PAUSE

    def _ask(self, *argv: str, stdin: str = "") -> str:
        status, said = self._link.call("command", argv, stdin)
        if status:
            raise LabError(f"{argv[0]} failed on {self._address.label}: {said}")
        return str(said)

    def _submit(self, script: str, output: str, *options: str) -> str:
        root = self._link.greeting.root
        words = ["--parsable", "--job-name=lab", "--nodes=1", "--ntasks=1", f"--chdir={root}"]
        # The lab itself sends in again only what is left.
        words += ["--no-requeue", "--kill-on-invalid-dep=yes", f"--output={output}", *options]
        words += [f"--{key}={value}" for key, value in self._address.sbatch.items()]
        self._next_poll, self._between_polls = time.monotonic() + _FIRST_PAUSE, _FIRST_PAUSE
        output = self._ask("sbatch", *words, stdin=f"#!/bin/sh\n{script}")
        # --parsable prints ID or ID;CLUSTER, and a site's wrapper may add lines of its own.
        if len(ids := re.findall(r"^(\d+)(?:;\S+)?$", output, re.MULTILINE)) != 1:
            raise LabError(
                f"can't tell the job's id from what sbatch printed on {self._address.label}: {output[-300:]}",
                hint="The job may be in the queue; `squeue --name lab` shows it.",
            )
        return str(ids[0])

    def machine(self) -> Observed:
        """Login nodes are often another CPU, so a job asks, once a day."""
        folder = f"nodes/{digest(self._address.sbatch, str(date.today()))}"
        if not (node := _NODE.search(self._link.call("read", f"{folder}/facts"))):
            self._link.call("write", {f"{folder}/facts": ""})
            node = self._await(self._submit(_DESCRIBE_NODE, f"{folder}/facts"), f"{folder}/facts")
        return cpuinfo.described(node[1], node[4], node[3], int(node[2]))

    def _await(self, job: str, file: str) -> re.Match[str]:
        with self._shop.progress.doing(f"ask a node of {self._address.label} for its CPU") as detail:
            while not (node := _NODE.search(said := str(self._link.call("read", file)))):
                sight = Sight(news=0, locked=False, doing="", last_words=said.strip().rpartition("\n")[2])
                if ending := self.endings({"": job}, {"": sight}).get(""):
                    raise LabError(
                        ending.reason, hint="The nodes must share the cache's folder; see `cache`."
                    )
                detail(self.queue())
                if self._shop.cache.stop.wait(0.5):
                    self.cancel("", {"": job})
                    raise Interrupted
        return node

    def divide(self, plan: Plan) -> list[Part]:
        builds = by_place(plan.builds.values())
        names = {place: f"build{number}" for number, place in enumerate(builds)}
        parts = [
            Part(
                name=names[place],
                builds=tuple(side.id for side in sides),
                after=tuple({names[need.id.unsided]: None for side in sides for need in side.needs}),
            )
            for place, sides in builds.items()
        ]
        arrays: dict[tuple[tuple[str, ...], bool], list[Sides]] = defaultdict(list)
        for sides in (groups := in_order(plan)):
            cells = [cell for cell in sides if cell.runs]
            cells += [plan.references[cell.reference] for cell in cells if cell.reference]
            after = sorted({names[build.id.unsided] for cell in cells for build in cell.builds})
            timed = any(cell.check.kind.exclusive and not cell.cpu.emulated for cell in cells)
            arrays[tuple(after), timed].append(sides)
        limit = self._array_limit()
        for number, ((waits_for, timed), members) in enumerate(arrays.items()):
            count = max(1, min(len(members), limit, self._address.tasks * len(members) // len(groups)))
            for index in range(count):
                chunk = members[len(members) * index // count : len(members) * (index + 1) // count]
                ids = tuple(cell.id for sides in chunk for cell in sides)
                name = f"{'timed' if timed else 'checks'}{number}-{index}"
                parts.append(Part(name=name, checks=ids, after=waits_for))
        # A build that only patched has may come after one that needs it.
        return sorted(parts, key=lambda part: (not part.builds, len(part.after) * bool(part.builds)))

    def _array_limit(self) -> int:
        """0 where the site allows no arrays."""
        config = self._ask("scontrol", "show", "config")
        return min(
            map(int, re.findall(r"(?:^MaxArraySize *= *|\bmax_array_tasks=)(\d+)", config, re.M)), default=0
        )

    def _cpus_per_task(self) -> int:
        if self._cpus is None:
            partition = self._address.sbatch.get("partition")
            said = self._ask(
                "sinfo", "-h", "-N", "-o", "%c", *([f"--partition={partition}"] if partition else [])
            )
            self._cpus = min([_CPUS, *map(int, re.findall(r"^(\d+)\+? *$", said, re.MULTILINE))])
        return self._cpus

    def start(self, batch: str, parts: Sequence[Part], jobs: dict[str, str]) -> None:
        command = shlex.join(worker_command(self._link, self.machine().arch, batch, self._shop))
        for stem, group in groupby(parts, lambda part: part.name.partition("-")[0]):
            first, *others = members = list(group)
            options = [
                f"--cpus-per-task={self._cpus_per_task()}",
                *["--exclusive"] * stem.startswith("timed"),
            ]
            options += (
                [f"--dependency=afterok:{':'.join(jobs[n] for n in first.after)}"] if first.after else []
            )
            if others:
                script = f"exec {command} {stem}-$SLURM_ARRAY_TASK_ID\n"
                job = self._submit(script, f"{batch}/{stem}-%a/output", f"--array=0-{len(others)}", *options)
                jobs |= {part.name: f"{job}_{index}" for index, part in enumerate(members)}
            else:
                script = f"exec {command} {first.name}\n"
                jobs[first.name] = self._submit(script, f"{batch}/{first.name}/output", *options)

    def endings(self, jobs: Jobs, sights: Mapping[str, Sight]) -> Mapping[str, Ending]:
        # Only by the poll before this one, which came before `sights` were taken.
        found = {name: end for name in sights if (end := self._ending(jobs[name], sights[name]))}
        self._states = {job: state for job, state in self._states.items() if job in jobs.values()}
        if time.monotonic() >= self._next_poll:
            self._poll(set(jobs.values()))
        return found

    def _ending(self, job: str, sight: Sight) -> Ending | None:
        state, why = self._states.get(job, ("", ""))
        if state not in _ENDS:
            return None
        if (
            state == "COMPLETED"
            and time.monotonic() < self._ended.setdefault(job, time.monotonic()) + _LATE_FILES
        ):
            return None
        details = "; ".join(filter(None, [state, why if why != "None" else "", sight.last_words]))
        return Ending(
            f"Slurm job {job} {_ENDS[state]} ({details})", state in _NOT_ITS_DOING, state == "TIMEOUT"
        )

    def _poll(self, jobs: set[str]) -> None:
        """One question for all jobs, and ever more seldom while nothing changes."""
        before = self._states
        try:
            user = self._link.greeting.host.user
            listed = self._ask("squeue", "-h", "-r", "-t", "all", "-u", user, "-n", "lab", "-o", "%i|%T|%r")
        except Lost:
            raise
        except LabError as error:  # A busy controller is no reason to give up on its jobs.
            self._shop.progress.say(error.message)
        else:
            states = dict(_rows(listed))
            if forgotten := jobs - states.keys():
                states |= self._accounted(forgotten)
            self._states = {job: states.get(job) or _from_array(job, listed) for job in jobs}
        self._between_polls = _FIRST_PAUSE if self._states != before else self._between_polls * 1.5
        self._next_poll = time.monotonic() + min(self._between_polls, _LONGEST_PAUSE)

    def _accounted(self, jobs: set[str]) -> dict[str, tuple[str, str]]:
        argv = ["sacct", "-n", "-P", "-X", "-o", "JobID,State,Reason", "-j", ",".join(sorted(jobs))]
        status, said = self._link.call("command", argv, "")
        return {} if status else dict(_rows(said))

    def queue(self) -> str:
        counts = Counter(
            state.lower() + (f" ({why})" if state == "PENDING" else "")
            for state, why in self._states.values()
        )
        return ", ".join(f"{count} {words}" for words, count in sorted(counts.items()))

    def cancel(self, batch: str, jobs: Jobs) -> None:
        if jobs:
            self._link.call("command", ["scancel", *{job.partition("_")[0] for job in jobs.values()}], "")
        self._next_poll, self._between_polls = time.monotonic() + 1, _FIRST_PAUSE


def _rows(text: str) -> Iterator[tuple[str, tuple[str, str]]]:
    for job, state, why in re.findall(r"^(\d\S*?)\|(\w+)[^|\n]*\|(.*)$", text, re.MULTILINE):
        yield job, (state, why)


def _from_array(job: str, listed: str) -> tuple[str, str]:
    """Tasks that were cancelled before they started have one line among them."""
    array = job.partition("_")[0]
    shared = (state for name, state in _rows(listed) if name == array or name.startswith(f"{array}_["))
    return next(shared, ("UNKNOWN", ""))
