"""Ask EasyBuild what some easyconfigs need on one architecture. An easyconfig is code, so this is sandboxed.

Usage: eb_survey.py QUESTION.json ANSWER.json
"""
# mypy: ignore-errors

import json
import os
import platform
import sys
from pathlib import Path

question = json.loads(Path(sys.argv[1]).read_text())
# Easyconfigs branch on ARCH, and this runs on the build machine.
os_uname = os.uname()
os.uname = lambda: os.uname_result((*os_uname[:4], question["arch"]))
platform._uname_cache = None

from easybuild.tools import options  # noqa: E402

options.set_up_configuration(
    [
        f"--robot-paths={':'.join(question['robot'])}",
        "--fetch",  # It then needs no modules tool.
        "--ignore-osdeps",
        "--ignore-index",
        "--disable-trace",
        "--output-style=basic",
        "--prefix=/tmp/easybuild",
    ],
    silent=True,
)

import eb_describe  # noqa: E402
import eb_hooks  # noqa: E402
from easybuild.base import fancylogger  # noqa: E402
from easybuild.framework.easyconfig import easyconfig  # noqa: E402
from easybuild.tools.module_naming_scheme.utilities import det_full_ec_version  # noqa: E402

fancylogger.setLogLevelError()
eb_hooks.use_config_guess_of_image()


def needs_of(ec, **which):
    toolchain = [] if ec.toolchain.is_system_toolchain() else [ec.toolchain.as_dict()]
    needs = {one["full_mod_name"]: one for one in (*toolchain, *ec.dependencies(**which))}
    return {module: one for module, one in needs.items() if module}


def is_installed(module):
    folder = question["modules"]
    return folder and any(os.path.isfile(f"{folder}/{module}{ending}") for ending in ("", ".lua"))


def read(path, node, *, to_build):
    """Fill `node` from the easyconfig at `path`, and return what it needs to be built, or to be used."""
    if to_build:
        # From empty caches, so that every easyconfig that this one's parsing reads is noted.
        easyconfig._easyconfig_files_cache.clear()
        easyconfig._easyconfigs_cache.clear()
        easyconfig.get_toolchain_hierarchy.clear()
    node["path"], needs = path, {}
    try:
        (parsed,) = easyconfig.process_easyconfig(path, validate=to_build)
        ec = parsed["ec"]
        needs = needs_of(ec, runtime_only=not to_build)
        node |= {"module": parsed["full_mod_name"], "name": ec.name, "version": ec.version}
        node |= {
            "needs": list(needs),
            "loads": list(needs_of(ec, runtime_only=True)),
            **eb_describe.software(ec),
        }
        if to_build:
            node["system"] = [[one] if isinstance(one, str) else list(one) for one in ec["osdependencies"]]
            node["options"] = [text for key in eb_hooks.option_keys(ec) for text in eb_hooks.options(ec, key)]
            node |= eb_describe.files(parsed)
    except Exception as error:
        node["problem"] = getattr(error, "msg", None) or f"{type(error).__name__}: {error}"
    if to_build:
        node["read"] = sorted(set(easyconfig._easyconfig_files_cache.values()))
    return needs


def visit(module, wanted, nodes):
    if module in nodes:
        return
    name, version = wanted["name"] or module, wanted["version"] or ""
    node = nodes[module] = {"module": module, "name": name, "version": version}
    if is_installed(module):
        node["origin"] = "site"
    elif path := version and easyconfig.robot_find_easyconfig(name, det_full_ec_version(wanted)):
        to_build = question["to_build"] is None or module in question["to_build"]
        needs = read(path, node, to_build=to_build)
        node["module"] = module
        if name in question["leaves"] and not to_build:
            node["needs"], needs = [], {}
        for below in needs.items():
            visit(*below, nodes)
    else:
        node["origin"] = "nowhere"


def main():
    roots = [{} for _ in question["easyconfigs"]]
    needs = [
        read(path, node, to_build=True) for path, node in zip(question["easyconfigs"], roots, strict=True)
    ]
    modules = (module for name, module in sys.modules.items() if name.startswith("easybuild.easyblocks."))
    easyblocks = sorted(module.__file__.removeprefix("/lab/in/easyblocks/") for module in modules)
    # An easyconfig that is under test is what the others get, even if it has a stand-in.
    nodes = {node["module"]: None for node in roots if "module" in node}
    for item in (item for wanted in needs for item in wanted.items()):
        visit(*item, nodes)
    answer = {"roots": roots, "easyblocks": easyblocks, "dependencies": list(filter(None, nodes.values()))}
    Path(sys.argv[2]).write_text(json.dumps(answer))


main()
