"""`lab targets`."""

import click

from lab.cli.options import as_json
from lab.cli.table import print_listing


@click.command()
@as_json
def command(as_json: bool) -> None:
    from lab.targets.choose import choose
    from lab.targets.cpuinfo import this_machine
    from lab.targets.model import lengths
    from lab.targets.table import known_targets

    table = known_targets()
    rows = [
        {
            **cpu.target.model_dump(exclude={"known", "without"}),
            "here": "unavailable" if cpu.unavailable else "emulated" if cpu.emulated else "native",
            "reason": cpu.unavailable,
            "vectors": [f"{name}-{bits}" for name, bits in lengths(cpu.target).items()],
        }
        for cpu in choose(["x86_64", "aarch64", *table], table, this_machine())
    ]
    print_listing(rows, ("name", "here", "vectors", "aliases", "features"), as_json=as_json)
