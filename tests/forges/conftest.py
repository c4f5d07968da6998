"""A forge on loopback with a tiny C project, and a `lab` that has its token."""

import pytest

from tests.forges import stand_in, widget


def serve(kind, lab):
    forge = kind(lab.folder / "forge")
    forge.push_main(widget.FILES)
    lab.env |= {forge.variable: stand_in.TOKEN, "XDG_STATE_HOME": str(lab.folder / "state")}
    direct = ",".join(filter(None, [lab.env.get("no_proxy"), "127.0.0.1"]))
    lab.env |= {"no_proxy": direct, "NO_PROXY": direct, "TMPDIR": str(lab.folder)}
    lab.write("widget.yaml", widget.scenario(f"{{git: {forge.url}.git}}"))
    yield forge
    forge.close()


@pytest.fixture
def github(lab):
    yield from serve(stand_in.GitHub, lab)


@pytest.fixture
def gitlab(lab):
    yield from serve(stand_in.GitLab, lab)


@pytest.fixture(params=["github", "gitlab"])
def forge(request):
    return request.getfixturevalue(request.param)
