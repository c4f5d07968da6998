"""A build tool's own count of its work, and the time that is left at its recent pace."""

import re
from collections import deque

# Ninja's `[12/345]`, Bazel's `[1,234 / 5,678]`, and the `[ 45%]` of CMake's makefiles.
_COUNT = re.compile(rb"^\[ *([\d,]{1,12})(?: ?/ ?([\d,]{1,12})|%)\]", re.MULTILINE)
_SHORTEST, _LONGEST = 5.0, 600.0
"""The seconds over which the pace is taken."""


class HowFar:
    """Follows one step's output."""

    def __init__(self) -> None:
        self._marks: deque[tuple[float, int]] = deque()
        self._began = 0.0

    def read(self, chunk: bytes, now: float) -> str | None:
        """Return words such as `120/450, about 12 min left`, if `chunk` holds a count."""
        if not (counts := _COUNT.findall(chunk[-2000:])):
            return None
        done, total = (int(b"0" + number.replace(b",", b"")) for number in counts[-1])
        marks, count = self._marks, f"{done}/{total}" if total else f"{done}%"
        if not marks or done < marks[-1][1]:
            marks.clear()
            self._began = now
        marks.append((now, done))
        # Only the later half counts, since what ccache has goes by in a burst at the start.
        window = min(_LONGEST, max(_SHORTEST, (now - self._began) / 2))
        while len(marks) > 2 and now - marks[1][0] > window:
            marks.popleft()
        seconds, gained, left = now - marks[0][0], done - marks[0][1], (total or 100) - done
        if seconds < _SHORTEST or not gained or left <= 0:
            return count
        return f"{count}, about {_rounded(left * seconds / gained)} left"


def _rounded(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
