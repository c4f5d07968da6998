"""`profile`: count the instructions of each function. `execute/work.py` compares the sides' counts."""

from lab.checks.instruments.instrument import Instrument
from lab.targets.choose import Cpu


class Counting(Instrument[None]):
    """Has the emulator's plugin count during a check's ordinary run."""

    name = "profile"
    has_own_run = False

    def obstacle(self, cpu: Cpu) -> str | None:
        return None if cpu.emulated else "it counts only on an emulated CPU"
