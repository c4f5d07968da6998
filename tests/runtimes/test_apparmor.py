"""Ubuntu 25.04's rule for bubblewrap, which Debian packages as an extra, on a kernel that enforces it."""

import subprocess
import sys

import pytest

from tests.runtimes.old_debian import unpacked
from tests.runtimes.old_kernel import ROOT, boot

ASK = """
import sys
from pathlib import Path
from lab.cache.store import Cache
from lab.runtimes.prerequisites import sandbox_problem

with Cache(Path("/disk/cache")) as cache:
    found = sandbox_problem(cache)
Path(sys.argv[1]).write_text(f"# {found.message}\\n{found.hint}" if found else "none")
"""


@pytest.mark.heavy
def test_the_profile_is_named_and_the_printed_fix_lifts_it(lab):
    parser, profiles, libc = (unpacked("trixie", name) for name in ("apparmor", "apparmor-profiles", "libc6"))
    libraries = libc / "usr/lib/x86_64-linux-gnu"
    start = f"{libraries}/ld-linux-x86-64.so.2 --library-path {libraries} {parser}/usr/sbin/apparmor_parser"
    lab.write("bin/apparmor_parser", f'#!/bin/sh\nexec {start} "$@"').chmod(0o755)
    lab.write("bin/sudo", '#!/bin/sh\nexec "$@"').chmod(0o755)
    lab.write("ask.py", ASK)
    script = f"""
        export PATH=/out/bin:/usr/local/bin:/usr/bin:/usr/sbin PYTHONPATH={ROOT}
        mount -t securityfs none /sys/kernel/security
        cp -r {parser}/etc/apparmor.d /etc
        apparmor_parser -r {profiles}/usr/share/apparmor/extra-profiles/bwrap-userns-restrict
        {sys.executable} /out/ask.py /out/before
        bash -e /out/before
        {sys.executable} /out/ask.py /out/after
    """
    subprocess.run(["mkfs.ext4", "-q", disk := lab.folder / "disk.img", "64M"], check=True)
    console = boot("bookworm", script, lab.folder, disk)
    assert (lab.folder / "after").exists(), console
    assert "bwrap-userns-restrict" in (lab.folder / "before").read_text()
    assert (lab.folder / "after").read_text() == "none"
