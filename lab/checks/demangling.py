"""Give symbols the names that they have in the source."""

import re
from collections.abc import Iterable
from shlex import quote

from lab.checks.kind import Cell

_MOST_BYTES = 100_000  # They are in one argument of a command.
_WRAPPED_LAMBDA = re.compile(r"std::_Function_handler<.*?\), (.*?)\([^()]*\)(?: const)?::\{lambda")


def readable(cell: Cell, symbols: Iterable[str]) -> dict[str, str]:
    """Return each symbol's name, without its parameters. Of very many, only the first are demangled."""
    names = {symbol: symbol for symbol in symbols}
    text = "\n".join(name for name in names if name.startswith(("_Z", "_R")) and name.isprintable()) + "\n"
    if mangled := text[:_MOST_BYTES].split("\n")[:-1] if text.strip() else []:
        answer = cell.ask(
            f"printf %s {quote(chr(10).join(mangled))} | ${{OBJDUMP%objdump}}c++filt -p"
        ).splitlines()
        names |= zip(mangled, answer, strict=True) if len(answer) == len(mangled) else ()
    return {symbol: _brief(name) for symbol, name in names.items()}


def _brief(name: str) -> str:
    """Name a `std::function` by the function that holds its lambda, and leave out Rust's hashes."""
    name = re.sub(r"\(anonymous namespace\)::|::h[0-9a-f]{16}$|\[[0-9a-f]{8,16}\]", "", name)
    return f"{lambda_[1]}::lambda" if (lambda_ := _WRAPPED_LAMBDA.match(name)) else name
