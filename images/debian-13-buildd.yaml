description: Debian 13 with little more than its builders have, for Debian packages.
suite: trixie
# The lab's own scripts need an interpreter. These packages give no `python3`, so a build does not find it.
packages: [build-essential, ccache, python3.13-minimal, libpython3.13-stdlib]
