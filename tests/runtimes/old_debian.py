"""Programs and kernels of Debian's older releases, unpacked for the tests and never installed."""

import lzma
import re
import subprocess
import tempfile
from pathlib import Path

from lab.cache.store import Cache
from lab.config.mirrors import debian_mirror
from lab.config.places import cache_root
from lab.sources.download import download
from lab.sources.inputs import Inputs
from tests.support import TOOLS, need


def unpacked(suite, package):
    """The files of the suite's last amd64 package whose name matches the pattern `package`."""
    folder = TOOLS / "debian" / suite / re.sub(r"\W+", "-", package)
    if not folder.exists():
        need(Path("/usr/bin/dpkg-deb").exists(), "dpkg-deb")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with Cache(cache_root()) as cache:
            inputs, mirror = Inputs(cache), debian_mirror()
            index = download(f"{mirror}/dists/{suite}/main/binary-amd64/Packages.xz", None, inputs)
            paragraphs = lzma.decompress(inputs.verified(index).read_bytes()).decode().split("\n\n")
            *_, last = (text for text in paragraphs if re.match(f"Package: {package}\n", text))
            fields = dict(re.findall(r"^(\w+): (.*)", last, re.MULTILINE))
            deb = inputs.verified(download(f"{mirror}/{fields['Filename']}", fields["SHA256"], inputs))
            partial = Path(tempfile.mkdtemp(dir=folder.parent))
            subprocess.run(["dpkg-deb", "-x", deb, partial], check=True)
            partial.chmod(0o755)
            partial.rename(folder)
    return folder


def old_bubblewrap():
    """The folder of bubblewrap 0.4.1, which is as old as RHEL's."""
    folder = unpacked("bullseye", "bubblewrap") / "usr/bin"
    assert subprocess.check_output([folder / "bwrap", "--version"]) == b"bubblewrap 0.4.1\n"
    return folder
