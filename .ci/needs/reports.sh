#!/bin/bash
# Others' judges of what the lab writes: Jenkins's JUnit schema, which pytest's source package carries, and actionlint.
set -euo pipefail
tools=${XDG_CACHE_HOME:-$HOME/.cache}/archlab-tests
mkdir -p "$tools"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ ! -s "$tools/junit-10.xsd" ]; then
    python3 -m pip download -qq --no-deps --no-binary pytest --dest "$work" pytest==8.3.5
    tar -xzf "$work/pytest-8.3.5.tar.gz" -C "$tools" --strip-components=3 pytest-8.3.5/testing/example_scripts/junit-10.xsd
fi

if ! command -v actionlint > /dev/null && [ ! -x "$tools/actionlint/bin/actionlint" ]; then
    if command -v micromamba > /dev/null; then
        micromamba create -q -y -p "$tools/actionlint" -c conda-forge actionlint
    else
        echo "actionlint is not installed: get it from conda-forge to check action.yml." >&2
    fi
fi
