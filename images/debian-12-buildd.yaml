description: Debian 12 with little more than its builders have, for Debian packages.
suite: bookworm
# The lab's own scripts need an interpreter. These packages give no `python3`, so a build does not find it.
packages: [build-essential, ccache, python3.11-minimal, libpython3.11-stdlib]
