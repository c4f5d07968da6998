"""Package installers change owners and users, which a namespace with one user refuses.

A seccomp filter makes those calls succeed without doing anything, so no subordinate ids are needed and
every file belongs to the user who runs the lab.
"""

import struct

from lab.errors import LabError

# The audit number of the architecture, then chown, fchown, lchown, fchownat, setuid, setgid, setreuid,
# setregid, setgroups, setresuid and setresgid.
_CALLS = {
    "x86_64": (0xC000003E, (92, 93, 94, 260, 105, 106, 113, 114, 116, 117, 119)),
    "aarch64": (0xC00000B7, (54, 55, 146, 144, 145, 143, 159, 147, 149)),
}
# fsync, fdatasync and sync_file_range. dpkg waits for the disk at each package, and an image is flushed once.
_FLUSHES = {"x86_64": (74, 75, 277), "aarch64": (82, 83, 84)}
# getuid, geteuid, getgid and getegid, for which a result of 0 means root.
_IDENTITY_CALLS = {"x86_64": (102, 107, 104, 108), "aarch64": (174, 175, 176, 177)}
PRCTL = {"x86_64": 157, "aarch64": 167}
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _SUCCEED = 0x7FFF0000, 0x00050000


def seccomp_filter(arch: str, *, pretend_root: bool = False) -> bytes:
    """Return the filter's BPF code. With `pretend_root`, the user's ids also read as 0."""
    if arch not in _CALLS:
        raise LabError(f"images can't be built on {arch}; use an x86_64 or aarch64 machine")
    audit = _CALLS[arch][0]
    calls = (*_CALLS[arch][1], *_FLUSHES[arch], *(_IDENTITY_CALLS[arch] if pretend_root else ()))
    program = [
        (_LOAD, 0, 0, 4),
        (_JUMP_IF_EQUAL, 0, len(calls) + 1, audit),
        (_LOAD, 0, 0, 0),
        *((_JUMP_IF_EQUAL, len(calls) - index, 0, call) for index, call in enumerate(calls)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _SUCCEED),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
