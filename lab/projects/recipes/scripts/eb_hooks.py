"""EasyBuild hooks that put each step, and each command's own output, in the build's log."""
# mypy: ignore-errors

import filecmp
import inspect
import json
import os
import re
import shutil
import sys
from pathlib import Path

sys.path.insert(0, os.path.dirname(__file__))

import eb_upstream
from directives import report, tell, write
from easybuild.tools.config import build_option
from easybuild.tools.hooks import STEP_NAMES
from eb_templates import use_versions_of_stand_ins
from eb_trace import Trace
from elf_header import of_file

_TARGETS_PROGRAM = Path("/usr/bin/dpkg")
CONFIG_GUESS = "/usr/share/misc/config.guess"
_TEMPORARY = re.compile(r"(?:/build/lab-upstream)?/tmp/eb-[\w-]+(?:/tmp\w+)?")
_TEST_STEPS = ("test", "testcases")
# Some easyblocks, such as Perl's, test in their install step.
_TESTING = re.compile(r"\b(?:make|Build)\s+(?:-j\s*\d+\s+)?(?:test|check)(?!\S)")
_ENQUIRY = re.compile(r"^(?:ldd|readelf|file|which|type) |/libexec/lmod| -print-|\bConfig::Config\b")
_IGNORING = re.compile(r"\|\|\s*(?:true|:|echo|exit 0)")
_CANNOT_CHANGE = "the easyconfig unpacks its source in a way of its own, so the change can't be applied"

_plan = json.loads(os.environ.get("LAB_EB_PLAN", "{}"))
_state = {"step": "parse", "output": "", "tested": False, "tests_failed": False, "changed": False}
_first_environment = dict(os.environ)
_traces = {}


def use_config_guess_of_image():
    """Have EasyBuild take the image's config.guess, which knows aarch64, in place of downloading one."""
    from easybuild.easyblocks.generic import configuremake

    def obtain(*_, **__):
        if _plan:
            tell("substitute", "config.guess from gnu.org => that of autotools-dev")
        return CONFIG_GUESS

    configuremake.obtain_config_guess = obtain
    configuremake.check_config_guess = lambda _: True


def use_bytecode_in_rpath_wrappers():
    """Drop -O from the Python that EasyBuild's compiler wrappers start: the image has no bytecode for it."""
    from easybuild.tools.toolchain import toolchain

    write_file = toolchain.write_file

    def write_wrapper(path, text, **options):
        write_file(path, text.replace('="-I -O -S"', '="-I -S"'), **options)

    toolchain.write_file = write_wrapper


def start_hook():
    from easybuild.easyblocks import python

    use_config_guess_of_image()
    use_bytecode_in_rpath_wrappers()
    if "Python" in _plan["versions"]:
        from easybuild.easyblocks.generic.cmakemake import CMakeMake

        # It refuses a Python from outside the module, and the stand-in is links to the image's.
        CMakeMake.check_python_paths = lambda _: None
        Path(_plan["site"]).mkdir(exist_ok=True)
        Path(_plan["site"], "sitecustomize.py").write_text(python.SITECUSTOMIZE)
    if build_option("sanity_check_only"):
        # As with --upload-test-report, a Python package of another name or version is an error.
        python.build_option = lambda name, **more: name == "upload_test_report" or build_option(name, **more)


def _give_up(reason):
    report("not-set-up", reason)
    os._exit(1)


def option_keys(ec):
    return [key for key in ec.asdict() if key.endswith("opts") and isinstance(ec.get_ref(key), str | list)]


def options(ec, key):
    """Return the text of `configopts` or its kin, once for each time that the software is built."""
    value = ec.get_ref(key)
    return [value] if isinstance(value, str) else [str(one) for one in value]


def parse_hook(ec):
    if ec.path != _plan["path"]:
        return
    ec["source_deps"] = []  # They are for downloading, which the lab has done.
    use_versions_of_stand_ins(ec, _plan["versions"])
    for text in _plan["without"]:
        for key in ("dependencies", "builddependencies"):
            if (kept := [one for one in ec.get_ref(key) if one[0] != text]) != ec.get_ref(key):
                ec[key] = kept
                tell("met", f"all but {text}, which base goes without")
        for key in option_keys(ec):
            if any(text in one for one in options(ec, key)):
                shorter = [one.replace(text, "") for one in options(ec, key)]
                ec[key] = shorter[0] if isinstance(ec.get_ref(key), str) else shorter


def _begin(step):
    def hook(*_):
        _state.update(step=step, output="", last_failure="")
        tell("step", step)

    return hook


globals().update({f"pre_{step}_hook": _begin(step) for step in STEP_NAMES})


def post_fetch_hook(block):
    block.patches = [patch for patch in block.patches if patch["name"] not in _plan["without"]]


def post_extract_hook(block):
    """Carry over what the lab's change did to the source. The easyconfig's own patches go on top."""
    if not _plan["software"]:
        return
    before, after = map(Path, _plan["software"])
    old, new = (_files(tree) for tree in (before, after))
    # With several sources, EasyBuild's idea of the top folder need not be the archive's.
    places = [Path(block.src[0]["finalpath"]), Path(block.builddir), *Path(block.builddir).iterdir()]
    top = next((one for one in places if all(os.path.lexists(one / name) for name in old)), None)
    if top is None:
        _give_up(_CANNOT_CHANGE)
    _state["changed"] = True
    for name in sorted(old | new):
        if name in old & new and _is_same(before / name, after / name):
            continue
        write(f"[lab] the change touches {name}")
        (top / name).unlink(missing_ok=True)
        if name in new:
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(after / name, top / name, follow_symlinks=False)


def _files(tree):
    return {path.relative_to(tree) for path in tree.rglob("*") if path.is_symlink() or not path.is_dir()}


def _is_same(one, other):
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    return one.stat().st_mode == other.stat().st_mode and filecmp.cmp(one, other, shallow=False)


def post_prepare_hook(_):
    """Name what a mounted stack provides, and refuse one that is for another architecture."""
    if not (stack := _plan["modules"]):
        return
    loaded = os.environ.get("LOADEDMODULES", "").split(":")
    if taken := [name for name in loaded if any(Path(stack, name + end).is_file() for end in ("", ".lua"))]:
        tell("note", f"These modules come from {stack}: {', '.join(taken)}.")
    for root in (Path(value) for name, value in os.environ.items() if name.startswith("EBROOT")):
        found = {_machine(file) for glob in ("bin/*", "lib*/*.so") for file in root.glob(glob)} - {None}
        if found and _machine(_TARGETS_PROGRAM) not in found:
            _give_up(f"{root} is built for another architecture; put $LAB_ARCH in the path of the modules")


def post_build_hook(block):
    if _plan["upstream_tests"]:
        eb_upstream.remember(Path.cwd(), os.environ | eb_upstream.for_make(block.cfg["buildopts"]))


def post_single_extension_hook(extension):
    if _plan["upstream_tests"] and extension.name == _plan["upstream_tests"]["extension"]:
        eb_upstream.remember(extension.start_dir or extension.ext_dir, os.environ)


def _tester():
    """Return the easyblock of the software, or of the extension, that is in its test step."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "test_step":
        frame = frame.f_back
    return frame and frame.f_locals.get("self")


def _is_testing():
    return bool(_tester()) or _state["step"] in _TEST_STEPS


def _is_quiet(command, hidden):
    """Return whether to leave a command out of the log.

    EasyBuild marks its own enquiries as `hidden`, but also the sanity check's commands, which are logged.
    """
    return hidden and (_state["step"] != "sanitycheck" or bool(_ENQUIRY.search(str(command))))


def pre_run_shell_cmd_hook(command, hidden=False, work_dir=None, **_):
    if _is_quiet(command, hidden):
        return
    write(f"[lab] $ {' '.join(str(command).split())}")
    if _is_testing() and _state["step"] != "testcases" and isinstance(command, str):
        env = dict(os.environ.items() - _first_environment.items())
        with open(_plan["tests"], "a") as tests:
            print(
                json.dumps({"command": command, "folder": str(work_dir or Path.cwd()), "env": env}),
                file=tests,
            )
        if tester := _tester():
            _traces[command] = Trace(tester.cfg["pretestopts"])


def post_run_shell_cmd_hook(
    command, exit_code=0, output="", stderr=None, hidden=False, fail_on_error=True, **_
):
    if _is_quiet(command, hidden) and not (exit_code and fail_on_error):
        return
    was_idle = (trace := _traces.pop(str(command), None)) and trace.finish()
    if not was_idle and (_is_testing() or _TESTING.search(str(command))):
        _state["tested"] = True
        _state["tests_failed"] |= bool(exit_code)
        if _IGNORING.search(str(command)):
            tell("note", "The easyconfig ignores a failure of its tests. The log has their output.")
    text = _TEMPORARY.sub("/tmp/eb", (output or "") + (stderr or ""))
    if exit_code:
        tell("step", _state["step"])  # The error is looked for from here on.
        text += f"\nThe command ended with status {exit_code}."
        _state["last_failure"] = f"[lab] $ {' '.join(str(command).split())}\n{text}"
    _state.update(output=text if exit_code else "", tolerated=not fail_on_error)
    if text:
        write(text)


def post_module_hook(block):
    if _plan["software"] and not _state["changed"]:
        _give_up(_CANNOT_CHANGE)
    _look_for_foreign_files(Path(block.installdir))


def _machine(file):
    header = of_file(file)
    return header and header.machine


def _look_for_foreign_files(top):
    own = _machine(_TARGETS_PROGRAM)
    foreign = [file for file in sorted(top.rglob("*")) if _machine(file) not in (None, own)]
    if foreign:
        tell("note", f"It installs files for another architecture, such as {foreign[0].relative_to(top)}.")


def post_permissions_hook(block):
    if "sanitycheck" in block.cfg["skipsteps"]:
        tell("note", "The easyconfig skips its sanity check.")
    if _state["tests_failed"]:
        tell("note", "A command of the tests failed, and the easyblock accepts that. The log has its output.")
    if not (_state["tested"] or block.cfg["tests"]):
        advice = "" if _plan["upstream_tests"] else " `--upstream-tests` looks for the software's own."
        tell("note", f"The easyconfig runs no test suite.{advice}")
        # The sanity check of an extension or of a Python package imports it.
        imports = block.cfg.get_ref("exts_list") or getattr(block, "options", {}).get("modulename")
        if (
            not (imports or block.cfg.get_ref("sanity_check_commands"))
            or "sanitycheck" in block.cfg["skipsteps"]
        ):
            report("ran-no-tests")


def fail_hook(error):
    message = re.sub(r"^Installation of \S+ failed: ['\"]?(.*?)['\"]?$", r"\1", error.msg, flags=re.S)
    message = "error: " + _TEMPORARY.sub("/tmp/eb", message.replace("\\n", "\n"))
    if _state["step"] == "sanitycheck" and _state["last_failure"] and "output:" in message:
        # The sanity check goes on after a command fails, and then only sums that failure up.
        tell("step", _state["step"])
        write(_state["last_failure"])
        _state.update(output=_state["last_failure"], tolerated=False)
    if not _state["output"]:
        tell("step", _state["step"])
    if not _state["output"] or _state["tolerated"]:
        # No command's failure ended the step, so only EasyBuild knows what did.
        _state["output"] += message
        write(message)
    Path(_plan["failure"]).write_text(json.dumps(_state))
