"""Ask EasyBuild what some easyconfigs need on one architecture. An easyconfig is code, so this is sandboxed.

Usage: eb_survey.py QUESTION.json ANSWER.json
"""
# mypy: ignore-errors

import json
import os
import platform
import re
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

import eb_hooks  # noqa: E402
from easybuild.framework import easyblock  # noqa: E402
from easybuild.framework.easyconfig import easyconfig  # noqa: E402
from easybuild.tools import LooseVersion  # noqa: E402
from easybuild.tools.module_naming_scheme.utilities import det_full_ec_version  # noqa: E402

eb_hooks.use_config_guess_of_image()
_obtain = easyblock.EasyBlock.obtain_file


def files_of(parsed):
    """Return the sources and patches that the easyblock asks for in its fetch step."""
    asked = {}

    def obtain(block, filename, **given):
        if given.get("no_download"):
            if path := _obtain(block, filename, **given):
                asked[filename] = {"name": filename, "software": block.name}
            return path
        name = given.get("download_filename") or filename
        places = [*(given.get("urls") or ()), *block.cfg["source_urls"]]
        urls = [url_of(place, name) for place in places]
        if "://" in filename:
            urls, filename = [filename], filename.rpartition("/")[2]
        software = given.get("alt_location") or block.name
        asked[filename] = {
            "name": filename,
            "software": software,
            "urls": [] if given.get("git_config") else urls,
        }
        return f"/{filename}"

    easyblock.EasyBlock.obtain_file = obtain
    block = easyblock.get_easyblock_instance(parsed)
    block.fetch_step(skip_checksums=True)
    sums = {one["path"][1:]: one["checksum"] for one in (*block.src, *block.patches)}
    for one in block.exts or ():
        if "src" in one:
            sums[one["src"][1:]] = block.get_checksum_for(one["checksums"], one["src"][1:], 0)
    for name, checksum in sums.items():
        checksum = checksum.get(name) if isinstance(checksum, dict) else checksum
        if name in asked:
            asked[name]["sums"] = re.findall(r"\b[0-9a-f]{64}\b", repr(checksum).lower())
    return {
        "files": list(asked.values()),
        "has_extensions": bool(block.exts),
        "patches": [patch["name"] for patch in block.patches],
        "source": block.src[0]["path"][1:] if block.src else None,
    }


def url_of(place, name):
    if isinstance(place, tuple):
        return f"{place[0]}/{name}/{place[1]}"
    return place + name if place.endswith(("=", "/")) else f"{place}/{name}"


def needs_of(ec):
    toolchain = [] if ec.toolchain.is_system_toolchain() else [ec.toolchain.as_dict()]
    needs = {one["full_mod_name"]: one for one in (*toolchain, *ec.dependencies())}
    return {module: one for module, one in needs.items() if module}


def is_installed(module):
    folder = question["modules"]
    return folder and any(os.path.isfile(f"{folder}/{module}{ending}") for ending in ("", ".lua"))


def read(path, node):
    """Fill `node` from the easyconfig at `path`, and return what it needs."""
    # From empty caches, so that every easyconfig that this one's parsing reads is noted.
    easyconfig._easyconfig_files_cache.clear()
    easyconfig._easyconfigs_cache.clear()
    easyconfig.get_toolchain_hierarchy.clear()
    node["path"], needs = path, {}
    try:
        (parsed,) = easyconfig.process_easyconfig(path)
        ec = parsed["ec"]
        needs = needs_of(ec)
        node |= {
            "module": parsed["full_mod_name"],
            "name": ec.name,
            "version": ec.version,
            "needs": list(needs),
        }
        node["system"] = [[one] if isinstance(one, str) else list(one) for one in ec["osdependencies"]]
        node["options"] = [text for key in eb_hooks.option_keys(ec) for text in eb_hooks.options(ec, key)]
        if ec["easyblock"] == "Toolchain" or ec.name == "GCC":
            node["is_toolchain"] = not ec["sources"]
        node |= files_of(parsed)
    except Exception as error:
        node["problem"] = getattr(error, "msg", None) or f"{type(error).__name__}: {error}"
    node["read"] = sorted(set(easyconfig._easyconfig_files_cache.values()))
    return needs


def visit(module, wanted, nodes):
    if module in nodes:
        return
    name, version = wanted["name"] or module, wanted["version"] or ""
    node = nodes[module] = {"module": module, "name": name, "version": version}
    since = question["stand_ins"].get(name)
    if is_installed(module):
        node["origin"] = "site"
    elif since and LooseVersion(version) >= LooseVersion(since):
        node["origin"] = "stand-in"
    elif path := version and easyconfig.robot_find_easyconfig(name, det_full_ec_version(wanted)):
        needs = read(path, node)
        node["module"] = module
        if node.pop("is_toolchain", False) and question["stand_ins"]:
            node["origin"] = "toolchain"
        for below in needs.items():
            visit(*below, nodes)
    else:
        node["origin"] = "nowhere"


def main():
    roots = [{} for _ in question["easyconfigs"]]
    needs = [read(path, node) for path, node in zip(question["easyconfigs"], roots, strict=True)]
    modules = (module for name, module in sys.modules.items() if name.startswith("easybuild.easyblocks."))
    easyblocks = sorted(module.__file__.removeprefix("/lab/in/easyblocks/") for module in modules)
    for node in roots:
        node.pop("is_toolchain", None)
    # An easyconfig that is under test is what the others get, even if it has a stand-in.
    nodes = {node["module"]: None for node in roots if "module" in node}
    for item in (item for wanted in needs for item in wanted.items()):
        visit(*item, nodes)
    answer = {"roots": roots, "easyblocks": easyblocks, "dependencies": list(filter(None, nodes.values()))}
    Path(sys.argv[2]).write_text(json.dumps(answer))


main()
