"""Addresses, and which host gets which cell. No host is reached."""

import pytest

from lab.hosts.address import parse
from lab.hosts.placement import Offer, best_cpus, share_out
from lab.plan.planner import make_plan
from lab.spec.model import RunSpec, Selection, SideSpec
from lab.targets.model import Observed
from lab.targets.table import known_targets
from tests.hosts.test_shards import IMAGE, X86

V1 = known_targets()["aarch64/neoverse-v1"]
GRAVITON = Observed(arch="aarch64", features=V1.features, sve_bits=256, midr=0x410FD400)


def test_a_cell_goes_to_the_machine_that_is_its_cpu():
    targets = ("x86_64", "aarch64", "aarch64/neoverse-v1", "aarch64/sve512")
    document = {"name": "s", "checks": [{"name": "a", "run": "true", "matrix": {"N": list("1234")}}]}
    sides = tuple(SideSpec(side=side, document=document, image=IMAGE) for side in ("base", "patched"))
    spec = RunSpec(sides=sides, selection=Selection(targets=targets), table=known_targets(), seed=0)
    offers = [Offer(X86, 6), Offer(GRAVITON, 2)]
    plan = make_plan(spec, lambda names: best_cpus(names, spec.table, offers), "x86_64")
    assert [cpu.emulated for cpu in plan.cpus] == [False, False, False, True]

    shares = share_out(plan, offers)
    assert [set(share.targets) for share in shares] == [set(targets[::3]), set(targets[1:])]
    emulated = [[id for id in share.plan.checks if id.where == "aarch64/sve512"] for share in shares]
    assert [len(cells) for cells in emulated] == [6, 2]
    assert sorted(id for share in shares for id in share.plan.checks) == sorted(plan.checks)


def test_an_address_keeps_what_slurm_and_ssh_need():
    address = parse("slurm://me@Login:2222?constraint=a%26b+c&time=1-00:00&tasks=8")
    assert (address.name, address.user, address.port, address.tasks) == ("Login", "me", 2222, 8)
    assert address.sbatch == {"constraint": "a&b+c", "time": "1-00:00"}


@pytest.mark.parametrize(
    ("host", "complaint"),
    [
        ("graviton", "unknown host `graviton`"),
        ("ssh://", "write a host as"),
        ("ssh://me:secret@box", "a password has no place"),
        ("ssh://box:port", "Port"),
        ("ssh://-oProxyCommand=x", "is not a machine's name"),
        ("slurm://?partiton=a", "did you mean `partition`"),
        ("slurm://?tasks=0", "tasks: input should be greater"),
    ],
)
def test_a_wrong_address_is_exit_2(lab, host, complaint):
    run = lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}", "--host", host)
    assert run.status == 2 and complaint in run.stderr and "secret" not in run.stderr


def test_a_wrong_named_host_is_reported_with_its_line(lab):
    lab.write(".config/lab/hosts.yaml", "good: local\nbad: telnet://box\n")
    run = lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}", "--host", "good")
    assert run.status == 2 and "hosts.yaml:2: bad: write a host as" in run.stderr, run
