"""Which emulated CPUs a program can tell apart only by using a feature, or by asking."""

import re

from lab.targets.model import Target

_PLAIN = re.compile(r"cortex-a(35|53|55|57|72|76)|neoverse-n1")
_LENGTH = re.compile(r",s[vm]e(\d+=on|-default-vector-length=\d+)")


def is_plain_arm(target: Target) -> bool:
    """Return whether `target` has nothing that acts on a program unasked.

    Later cores sign return addresses, check branches, and have the C library copy memory in other ways.
    """
    return target.arch == "aarch64" and bool(_PLAIN.fullmatch(target.qemu or ""))


def family(target: Target) -> object | None:
    """Return a value that is equal for such CPUs: the plain ones, or those that differ in length alone."""
    if target.arch != "aarch64" or not target.qemu or target.page_size:
        return None
    if is_plain_arm(target):
        return target.cpus, "plain"
    return target.cpus, _LENGTH.sub("", target.qemu), frozenset(target.features)
