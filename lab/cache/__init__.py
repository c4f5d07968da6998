"""The cache: folders named by a digest of what went into them."""
