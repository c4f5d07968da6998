"""Installs the lab in the user's own folder, and becomes its relay.

It is sent as text to whatever Python the machine has, which may be 3.6.
"""

import json
import os
import platform
import shutil
import sys
import tarfile
import tempfile


def reply(**facts: object) -> None:
    print("\narchlab-reply: " + json.dumps(facts), flush=True)


def unpack(entry: str, size: int) -> None:
    os.makedirs(os.path.dirname(entry), exist_ok=True)
    folder = tempfile.mkdtemp(dir=os.path.dirname(entry))
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            while size:
                chunk = sys.stdin.buffer.read(min(size, 1 << 20))
                size -= file.write(chunk) or sys.exit("the connection was lost")
            file.seek(0)
            with tarfile.open(fileobj=file) as archive:
                archive.extraction_filter = lambda member, _: member  # The lab made it.
                archive.extractall(folder + "/entry")
        if not os.path.exists(entry):  # Another run may have been quicker.
            os.rename(folder + "/entry", entry)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def main() -> None:
    def receive() -> dict:  # type: ignore[type-arg]
        return dict(json.loads(sys.stdin.buffer.readline().decode()))

    usual = os.environ.get("LAB_CACHE") or (os.environ.get("XDG_CACHE_HOME") or "~/.cache") + "/lab"
    root = os.path.abspath(os.path.expanduser(os.path.expandvars(receive()["cache"] or usual)))
    reply(system=platform.system(), arch=platform.machine())
    python, code = (os.path.join(root, name) for name in receive()["entries"])
    for entry in (python, code):
        reply(present=os.path.exists(entry))
        size = receive()["size"]
        if size:
            unpack(entry, size)
    reply()
    os.execv(python + "/bin/lab-python", ["lab-python", code, "relay", root])


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
