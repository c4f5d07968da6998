"""Leave in the build's folder what the checks of `--upstream-tests` need."""
# mypy: ignore-errors

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import eb_modules
from directives import packagers_environment

FOLDER = Path("/build/lab-upstream")
_BUILDING = FOLDER / "building.json"
# The check has its own.
_NOT_KEPT = ("LAB_", "CCACHE_", "TMP", "TEMP", "PWD", "OLDPWD", "SHLVL", "_", "PYTHONPATH", "PYTHONOPTIMIZE")


def remember(folder, env):
    """Note the folder in which the software was built, and the variables that it was built with."""
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "build").unlink(missing_ok=True)
    (FOLDER / "build").symlink_to(folder)
    _BUILDING.write_text(json.dumps(dict(env)))


def for_make(options):
    """Return the variable that gives each later make the settings among the build's `options`."""
    words = takewhile(lambda word: word not in ("&&", "||", ";", "|"), shlex.split(options))
    settings = [os.path.expandvars(word).replace(" ", "\\ ") for word in words if re.match(r"\w+\+?=", word)]
    return {"MAKEFLAGS": " ".join(["--", *settings])} if settings else {}


def keep_environment(plan, env):
    """Write `env.sh`, which loads what was installed, and `python`, which starts Python so."""
    settings = plan["upstream_tests"]
    if settings["is_python"]:
        dump = shlex.join([env["EB_PYTHON"], "-Ic", "import json, os; print(json.dumps(dict(os.environ)))"])
        script = f'eval "$($LMOD_CMD bash load {shlex.quote(plan["module"])})"; {dump}'
        modules = f"{env[plan['prefix']]}/modules/all:{env['MODULEPATH']}"
        before = env | {"MODULEPATH": modules, "PYTHONPATH": ""}
        loaded = json.loads(subprocess.run(["bash", "-c", script], env=before, stdout=subprocess.PIPE).stdout)
        # The tools come last, so that none hides the software or a stand-in.
        paths = [loaded["PYTHONPATH"], settings["tools"]]
    elif _BUILDING.exists():
        loaded = json.loads(_BUILDING.read_text())
        of_eb = env["PYTHONPATH"].split(":")
        paths = [one for one in loaded.get("PYTHONPATH", "").split(":") if one not in of_eb]
    else:
        sys.exit("error: the easyconfig has no build step, so --upstream-tests has nothing to run")
    FOLDER.mkdir(exist_ok=True)
    if eb_modules.FOLDER.exists():
        shutil.copytree(eb_modules.FOLDER, FOLDER / "stand-ins", symlinks=True)
    lines = [f"[ -e {eb_modules.FOLDER} ] || ln -s {FOLDER}/stand-ins {eb_modules.FOLDER}"]
    if not settings["is_python"]:
        lines.append(f"export -n {' '.join(sorted(os.environ.keys() - packagers_environment().keys()))}")
    for name, value in loaded.items():
        if value != env.get(name) and name.isidentifier() and not name.startswith(_NOT_KEPT):
            lines.append(f"export {name}={shlex.quote(value)}")
    lines += [
        f"export {name}={shlex.quote(value)}" for name, value in env.items() if name.startswith("PRTE_")
    ]
    lines.append(
        f"export PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}{shlex.quote(':'.join(filter(None, paths)))}"
    )
    (FOLDER / "env.sh").write_text("\n".join(lines) + "\n")
    (FOLDER / "python").write_text(f'#!/bin/sh\n. {FOLDER}/env.sh\nexec python "$@"\n')
    (FOLDER / "python").chmod(0o755)
