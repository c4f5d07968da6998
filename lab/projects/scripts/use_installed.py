"""lab-use-installed FOLDER...: replace the packages that are here by those installed in each FOLDER."""

import sys
from pathlib import Path

from .installed import use_installed

for folder in filter(Path.is_dir, map(Path, sys.argv[1:])):
    use_installed(folder)
