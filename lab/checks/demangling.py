"""Give symbols the names that they have in the source."""

from collections.abc import Iterable
from shlex import quote

from lab.checks.kind import Cell

_MOST_BYTES = 100_000  # They are in one argument of a command.


def readable(cell: Cell, symbols: Iterable[str]) -> dict[str, str]:
    """Return each symbol's name, without its parameters. Of very many, only the first are demangled."""
    names = {symbol: symbol for symbol in symbols}
    text = "\n".join(name for name in names if name.startswith(("_Z", "_R")) and name.isprintable()) + "\n"
    if mangled := text[:_MOST_BYTES].split("\n")[:-1] if text.strip() else []:
        answer = cell.ask(
            f"printf %s {quote(chr(10).join(mangled))} | ${{OBJDUMP%objdump}}c++filt -p"
        ).splitlines()
        names |= zip(mangled, answer, strict=True) if len(answer) == len(mangled) else ()
    return {symbol: name.replace("(anonymous namespace)::", "") for symbol, name in names.items()}
