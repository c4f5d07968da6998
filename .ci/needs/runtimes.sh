#!/bin/bash
# Apptainer, which Debian 12 and 13 don't have.
set -euo pipefail
folder=${XDG_CACHE_HOME:-$HOME/.cache}/archlab-tests/apptainer

if ! command -v apptainer > /dev/null && [ ! -x "$folder/bin/apptainer" ]; then
    scripts/conda-install "$folder" apptainer
fi
