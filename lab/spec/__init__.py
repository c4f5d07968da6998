"""From a scenario and the command line to a `RunSpec`, with every input pinned."""
