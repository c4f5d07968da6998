"""Run `eb` on one easyconfig, with the sources and modules that the lab has prepared for it.

Usage: eb_install.py FOLDER [--fetch | --sanity-check-only]. FOLDER holds plan.json and its files.
"""
# mypy: ignore-errors

import json
import os
import shutil
import subprocess
import sys
import traceback
from glob import glob
from pathlib import Path

import eb_modules
import eb_upstream
from directives import give_up, is_instrumented, packagers_environment, report, tell, write

_WORK = Path("/home/lab/easybuild")
_FETCHED = Path("/home/lab/bazel-fetched")
_TESTS = Path("/build/lab-tests.jsonl")
# EasyBuild's exit codes for a module, a system package or a library of its own that is not there.
_MISSING = (31, 32, 33)
_BEFORE_STAND_INS = ("parse", "fetch", "ready", "extract", "patch")


def prepare(folder, plan, stand_ins):
    """Put the sources in place, and return eb's environment."""
    src = Path(os.environ["SRC"])
    (_WORK / "sources").mkdir(parents=True)
    for name, (source, file) in plan["files"].items():
        link = _WORK / "sources" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(next((src / source).iterdir()) if source else folder / file)
    # eb looks for these in the software's own folder, and makes them executable.
    for name, software in plan["test_scripts"].items():
        (copy := _WORK / "sources" / software / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_WORK / "sources" / name, copy)
    versions = {one.name: (one.wanted, one.version) for one in stand_ins}
    modules = [*glob("/prefix/*/modules/all"), str(eb_modules.MODULES), plan["modules"]]
    hooks = {"path": str(folder / plan["path"]), "failure": str(_WORK / "failure.json"), "tests": str(_TESTS)}
    hooks |= {"without": plan["without"], "modules": plan["modules"], "versions": versions}
    hooks["software"] = [str(src / name) for name in plan["software"] or ()]
    hooks |= {"site": str(eb_modules.SITE), "upstream_tests": plan.get("upstream_tests")}
    defaults = {
        "EASYBUILD_PARALLEL": os.environ["JOBS"],
        "EASYBUILD_ROBOT_PATHS": str(folder / "easyconfigs"),
        "LMOD_CMD": "/usr/share/lmod/lmod/libexec/lmod",
        # `eb` would set 1, for which the image has no bytecode: each start would compile Python's library.
        "PYTHONOPTIMIZE": "0",
        # Open MPI would refuse to start more processes than the job has cores.
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    own = {
        "EB_PYTHON": os.environ.get("HOSTPYTHON", sys.executable),
        "PYTHONPATH": f"{src}/easybuild-framework:{src}/easybuild-easyblocks",
        "MODULEPATH": ":".join(filter(None, modules)),
        "LAB_EB_PLAN": json.dumps(hooks),
    }
    return defaults | packagers_environment() | own


def run_eb(easyconfig, env, options):
    """Run `eb`, and return its exit status and its own messages. The hooks write the log."""
    command = [
        *("bash", f"{os.environ['SRC']}/easybuild-framework/eb", str(easyconfig)),
        "--rebuild",  # Else a module of that name in a mounted stack would be taken for success.
        f"--hooks={Path(__file__).with_name('eb_hooks.py')}",
        f"--installpath={os.environ[env['LAB_EB_PREFIX']]}",
        f"--buildpath={os.environ['BUILD']}",
        f"--sourcepath={_WORK}/sources",
        f"--repositorypath={_WORK}/repository",
        "--disable-cleanup-builddir",
        "--disable-trace",
        "--output-style=basic",
        "--ignore-index",
        "--ignore-locks",
        *options,
    ]
    log = os.dup(1)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    done = subprocess.run(command, env=env | {"LAB_LOG_FD": str(log)}, pass_fds=[log], **streams)
    return done.returncode, done.stdout


def report_failure(plan, status, failure, stand_ins):
    """Report what is known of a failure, beside its output."""
    step, output = failure["step"], failure["output"]
    last = " ".join(output.split())[-300:]
    if not plan["under_test"]:
        report("dependency-failed", f"the dependency {plan['module']} failed in its {step} step")
    if step == "fetch" and not plan["was_read"] and "Couldn't find file" in output:
        report("not-set-up", "the lab could not tell which files the easyconfig needs")
    if status in _MISSING or (step == "prepare" and "start dir" not in output):
        report("unmet-dependency", f"EasyBuild can't set up what the easyconfig needs: {last}")
    if plan["modules"] and "Illegal instruction" in output:
        advice = "use a stack that this CPU can run"
        report("stand-in", f"an illegal instruction may come from {plan['modules']}; {advice}")
    # A released easyconfig passes with real dependencies. For another, only a lack suggests the trial.
    suspects = sorted(stand_ins, key=lambda one: (not one.lacks, one.version == one.wanted))
    suspects = [one.module for one in suspects if plan["is_released"] or one.may_be_wanting_in(output)]
    if suspects and step not in _BEFORE_STAND_INS:
        more = f" and {len(suspects) - 6} more" * (len(suspects) > 6)
        report("suspected-stand-ins", ", ".join(suspects[:6]) + more)
    for one in (one for one in stand_ins if one.is_older and step not in _BEFORE_STAND_INS):
        report("older-stand-in", f"the stand-in for {one.module} is only {one.version}; see --dependencies")
    if any(one.name == "Bazel" for one in stand_ins) and not _FETCHED.exists():
        tell("note", "Bazel had no network. `--allow-fetch` lets it download first.")


def repeat_tests(env):
    """Run the test step's commands again, since an instrument watches only checks."""
    for test in map(json.loads, _TESTS.read_text().splitlines() if _TESTS.exists() else ()):
        write(f"[lab] $ {test['command']}")
        if subprocess.run(
            ["bash", "-c", test["command"]], cwd=test["folder"], env=env | test["env"]
        ).returncode:
            sys.exit(1)


def fetch(easyconfig, env):
    """Go as far as Bazel's first build, which only downloads. The next step shows an earlier failure."""
    run_eb(easyconfig, env | {"LAB_EB_FETCHING": str(_FETCHED)}, ())
    sys.exit(int(_FETCHED.read_text()) if _FETCHED.exists() else 0)


def leave_out(stand_ins, without):
    for module, one in list(stand_ins.items()):
        if one["name"] in without:
            bringers = [name for name, other in stand_ins.items() if module in other["loads"]]
            packages = list(filter(eb_modules.is_installed, one.get("packages", ())[:1]))
            if bringers or packages:
                brought = packages[0] if packages else "it"
                give_up(
                    "not-set-up", f"base can't go without {module}, since something else brings in {brought}"
                )
            del stand_ins[module]


def main():
    folder, options = Path(sys.argv[1]), sys.argv[2:]
    plans = json.loads((folder / "plan.json").read_text())
    arch = os.environ["LAB_ARCH"]
    if arch not in plans:
        give_up("not-set-up", f"the easyconfig was not read for {arch}; use `lab run` with that target")
    if (plan := plans[arch]) is None:
        return write(f"Nothing needs this on {arch}.")
    leave_out(plan["stand_ins"], plan["without"])
    for place in (_WORK, eb_modules.FOLDER):
        shutil.rmtree(place, ignore_errors=True)
    try:
        stand_ins = eb_modules.install(plan["stand_ins"])
        if plan["lacking"]:
            give_up("not-set-up", plan["lacking"])
        env = prepare(folder, plan, stand_ins) | {"LAB_EB_PREFIX": plan["prefix"]}
    except (OSError, subprocess.CalledProcessError) as error:
        give_up("not-set-up", f"can't set up the stand-ins: {error}")
    if options == ["--fetch"]:
        return fetch(folder / plan["path"], env)
    if plan.get("upstream_tests") and not options:
        # The compilers that the build folder names are EasyBuild's wrappers there.
        env |= {"EASYBUILD_TMPDIR": f"{eb_upstream.FOLDER}/tmp", "EASYBUILD_DISABLE_CLEANUP_TMPDIR": "1"}
    if options and is_instrumented():
        repeat_tests(env)
    tell("step", "parse")
    status, messages = run_eb(folder / plan["path"], env, options)
    if not status:
        if not glob(f"{os.environ[plan['prefix']]}/modules/all/*/*", include_hidden=True):
            write(messages)
            give_up("no-result", "eb installed no module")
        if plan.get("upstream_tests") and not options:
            eb_upstream.keep_environment(plan, env)
        return write(f"Installed {plan['module']}.")
    if not (_WORK / "failure.json").exists():
        write(messages)
        if plan["own_easyblocks"] and "/easybuild-easyblocks/" in messages:
            sys.exit(1)
        give_up("no-result", f"eb itself failed: {messages.strip().splitlines()[-1]}")
    report_failure(plan, status, json.loads((_WORK / "failure.json").read_text()), stand_ins)
    sys.exit(1)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:  # The easyconfig runs in eb's process, so this is no fault of its own.
        traceback.print_exc()
        give_up("not-set-up", f"the lab's script for eb failed: {error!r}")
