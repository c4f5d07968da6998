"""Read logs: the first real error, its signature, and how two logs differ."""
