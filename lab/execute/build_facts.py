"""The facts that blame for a build rests on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lab.execute.build_keys import BuildInputs
from lab.execute.strays import foreign_inputs
from lab.execute.suggestions import Suggestions
from lab.logs import missing
from lab.logs.excerpt import Excerpt
from lab.results.exit import Exit
from lab.results.model import Fact
from lab.scenario.model import Step
from lab.system.text import decode
from lab.targets.table import matching
from lab.toolchains import wrappers
from lab.toolchains.host_code import compilers_called, host_code_only
from lab.toolchains.products import Products

_MOST_OUTPUT = 16 << 20


def output_of(log: Path, start: int) -> str:
    """Return what `log` holds from byte `start` on, or the end of that."""
    with log.open("rb") as file:
        file.seek(max(start, log.stat().st_size - _MOST_OUTPUT))
        return decode(file.read(), "replace")


@dataclass(frozen=True)
class BuildFacts:
    """Gathers the facts of one build."""

    inputs: BuildInputs

    def of_failure(self, step: Step, exit: Exit, excerpt: Excerpt, output: str) -> Iterator[Fact]:
        """Yield the facts of the `step` that failed. `output` is that of its last part."""
        context, plan, image = self.inputs.context, self.inputs.plan, self.inputs.image
        if step.fetch:
            why = excerpt.headline or exit.reason
            yield Fact("fetch-failed", f"the step could not fetch what the build needs: {why}")
            return
        yield from context.faults.of_image(image)
        if exit.stopped and exit.stopped.limit == "memory":
            yield Fact("out-of-memory", f"{exit.stopped.reason}; use fewer --jobs")
        # The kernel does not count the kills of a daemon such as earlyoom.
        if missing.wants_memory(output):
            advice = "use fewer jobs or a larger machine"
            yield Fact("memory", f"the compiler ran out of memory or was killed for it; {advice}")
        if (
            "SIGILL" in (exit.signal, excerpt.signal)
            and image.platform.is_hybrid
            and not plan.cpu
            and not self._is_a_target()
        ):
            text = f"the build ran a program that {plan.native_name} can't, and one build serves every target"
            yield Fact("shared-build", f"{text}; set `build_per: target`")
        for stray in exit.strays:
            yield Fact("foreign-program", f"{stray.path} is a program for {stray.arch}")
        yield from foreign_inputs(excerpt.text, image.arch)
        if (exit.wanted_network and missing.wants_network(output)) or missing.wants_subproject(excerpt.text):
            advice = "install that, give its step `fetch: true`, or grant `network: true`"
            yield Fact("declared-download", f"the build downloads something, and has no network; {advice}")
        if exit.used_emulator and missing.only_timed_out(output):
            yield Fact("own-time-limit", "a test ran out of its own time, which emulation alone can cause")
        yield from Suggestions(
            context=context,
            side_spec=plan.side_spec,
            image=image,
            used_emulator=exit.used_emulator,
            wanted_network=exit.wanted_network,
            status=exit.status,
        ).of(excerpt)

    def of_compilers(self, tmp: Path, products: Products, *, passed: bool) -> Iterator[Fact]:
        """Yield what the compilers' wrappers noted in the build's `/tmp`, set against its `products`."""
        image = self.inputs.image
        if "unknown" in wrappers.native_use(tmp):
            yield Fact("unknown-native", wrappers.UNKNOWN_NATIVE)
        if image.platform.is_cross and (
            made := host_code_only(image.arch, products, compilers_called(tmp), passed=passed)
        ):
            yield Fact("wrong-cpu", made)

    def _is_a_target(self) -> bool:
        """Return whether the CPU that the build runs on is one that the run tests."""
        spec, wanted = self.inputs.context.spec, self.inputs.plan.native.target.qemu
        rows = (row for pattern in spec.selection.targets for row in matching(pattern, spec.table))
        return any(row.qemu == wanted for row in rows)
