import pytest

from tests.languages.registries import serving

DEBIANS_RUST = {"rust-toolchain": "1.85\n"}
NOWHERE = "http://127.0.0.1:1"


def use_mirror(lab, url):
    mirror = f'[source.crates-io]\nreplace-with = "site"\n[source.site]\nregistry = "sparse+{url}/"\n'
    lab.env |= {"CARGO_HOME": str(lab.write("cargo/config.toml", mirror).parent), "GOPROXY": url}


@pytest.fixture
def lab(lab):
    """No test asks the real registries."""
    use_mirror(lab, NOWHERE)
    return lab


@pytest.fixture
def registry(lab):
    with serving(lab.folder / "registry") as served:
        use_mirror(lab, served.url)
        yield served
