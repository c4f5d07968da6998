"""From a `RunSpec` to its builds and cells. It is pure, so dry runs, shards and hosts share it."""
