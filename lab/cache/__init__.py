"""The cache: folders named by a digest of what went into them."""

from lab.cache.digests import digest, file_digest
from lab.cache.file_systems import explain
from lab.cache.locks import try_lock
from lab.cache.seals import is_intact
from lab.cache.store import Cache
from lab.cache.trees import link_or_copy, make_accessible, remove_tree, walk

__all__ = [
    "Cache",
    "digest",
    "explain",
    "file_digest",
    "is_intact",
    "link_or_copy",
    "make_accessible",
    "remove_tree",
    "try_lock",
    "walk",
]
