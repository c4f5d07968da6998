"""Real file systems for tests, in a mount namespace that ends with the test."""

import os
import subprocess
from contextlib import contextmanager

from tests.support import need

# A build that deletes a file and replaces a folder, which overlayfs records with a device and an attribute.
DELETES = """
targets: x86_64
sources: {s: {path: src}}
build: cd $SRC/s; rm file; rm -r folder; mkdir folder; echo new > folder/new; cp /bin/true /build/program
checks:
  name: gone
  run: ./program; cd $SRC/s; echo $(find . ! -type d | sort)
  stdout: ^./folder/new ./kept$
"""


def write_sources(lab):
    for name in ("file", "kept", "folder/old"):
        lab.write(f"src/{name}", name)


@contextmanager
def mounted(script, folder):
    """Run `script` in `folder`, and yield the command prefix that starts a program among its mounts."""
    need(os.getuid() == 0, "root, to mount file systems")
    # When the first process of a PID namespace ends, so do the FUSE servers in it.
    command = ["unshare", "--mount", "--pid", "--fork", "sh", "-ec", f"{script}\necho ready; read _"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt", f"--wdns={folder}"]


def overlay(place, lower, work):
    """The commands that mount an overlay, as a container's root is."""
    options = f"lowerdir={lower},upperdir={work}/upper,workdir={work}/work"
    return f"mkdir -p {place} {work}/upper {work}/work; mount -t overlay -o {options} overlay {place}\n"
