"""Say what one parsed easyconfig installs, and which files it asks for. `Node` explains the keys."""
# mypy: ignore-errors

import os
import re
from contextlib import suppress

from easybuild.framework import easyblock
from easybuild.framework.easyconfig.easyconfig import get_easyblock_class, resolve_template

_obtain = easyblock.EasyBlock.obtain_file
_LANGUAGES = {"PythonPackage": "python", "PythonBundle": "python", "PerlModule": "perl", "PerlBundle": "perl"}
_LANGUAGES |= {"RPackage": "r"}
_SYSTEMS = {"CMakeMake": "cmake", "MesonNinja": "meson", "ConfigureMake": "make"}
_ON_PYPI = re.compile(r"//pypi\.(?:python\.)?org/packages/source/./([\w.-]+)")
_FILE_NAME = re.compile(r"'([\w.-]+?)-(?:\d|%\(version)")


def _filled(ec, key):
    return resolve_template(ec.get_ref(key), ec.template_values, expect_resolved=False)


def software(ec):
    classes = get_easyblock_class(ec["easyblock"], name=ec.name).__mro__
    names = [one.__name__ for one in classes]
    language = next((_LANGUAGES[name] for name in names if name in _LANGUAGES), None)
    urls, paths = [str(url) for url in _filled(ec, "source_urls")], _filled(ec, "sanity_check_paths")
    has_sources = bool(ec.get_ref("sources") or ("components" in ec and ec.get_ref("components")))
    packages = list(_extensions(ec, language))
    if language and has_sources:
        options = {"source_urls": urls, "sources": _filled(ec, "sources")}
        packages.append(
            _package(
                language, ec.name, ec.version, options | (_filled(ec, "options") if "options" in ec else {})
            )
        )
    return {
        "packages": packages,
        "is_package": bool(language) or not has_sources,
        "only_loads": ec.name == "GCC" and not has_sources
        if "Bundle" not in names
        else not (has_sources or packages),
        "sites": [str(ec["homepage"]), *urls],
        "promises": [
            [one] if isinstance(one, str) else list(one)
            for one in (*paths.get("files", ()), *paths.get("dirs", ()))
        ],
        "uses_mpi": bool(getattr(ec.toolchain, "MPI_MODULE_NAME", None)),
        "build_system": "python"
        if language == "python"
        else next((_SYSTEMS[n] for n in names if n in _SYSTEMS), None),
        "has_tests": _has_tests(ec, classes, language),
    }


def _extensions(ec, language):
    default = (
        _LANGUAGES.get(ec["exts_defaultclass"]) or language or ("python" if ec.name == "Python" else None)
    )
    for one in ec.get_ref("exts_list"):
        if default and not isinstance(one, str) and len(one) > 1:
            name, version, *options = resolve_template(list(one), ec.template_values, expect_resolved=False)
            yield _package(default, name, str(version), options[0] if options else {})


def _package(language, name, version, options):
    """Return a package with the names that its index may have for it: those of its source and its module."""
    sources = str([options.get("source_tmpl"), options.get("sources")])
    names = [
        name,
        *_ON_PYPI.findall(str(options.get("source_urls"))),
        *_FILE_NAME.findall(sources),
        options.get("modulename"),
    ]
    names = [one for one in dict.fromkeys(map(str, names)) if one not in ("None", "False") and "%" not in one]
    return {"language": language, "names": names or [name], "version": version}


def _has_tests(ec, classes, language):
    """Return whether it has a test step. A Python package's default `runtest` is true, and runs nothing."""
    own = (one[2] for one in ec.get_ref("exts_list") if len(one) == 3 and isinstance(one[2], dict))
    commands = [ec.get_ref("runtest"), *(options.get("runtest") for options in own)]
    by_easyblock = any(
        "test_step" in vars(one) for one in classes if re.search(r"easyblocks\.(?!generic)", one.__module__)
    )
    asks = any(one and (isinstance(one, str) or language != "python") for one in commands)
    return (asks or by_easyblock or bool(ec["tests"])) and "test" not in ec["skipsteps"]


def files(parsed):
    """Return the files that the easyblock asks for: in its fetch step, for its extensions, and as tests."""
    asked, place = {}, ""

    def obtain(block, filename, **given):
        if given.get("no_download"):
            if path := _obtain(block, filename, **given):
                asked[filename] = {"name": filename, "software": block.name}
            return path
        name = given.get("download_filename") or filename
        urls = [_url_of(place, name) for place in (*(given.get("urls") or ()), *block.cfg["source_urls"])]
        if "://" in filename:
            urls, filename = [filename], filename.rpartition("/")[2]
        software = given.get("alt_location") or block.name
        asked[filename] = {
            "name": filename,
            "software": software,
            "urls": [] if given.get("git_config") else urls,
        }
        return place or f"/{filename}"

    easyblock.EasyBlock.obtain_file = obtain
    parsed["ec"]["source_deps"] = []  # They are for downloading, which the lab does.
    block = easyblock.get_easyblock_instance(parsed)
    try:
        block.update_config_template_run_step()
        block.fetch_step(skip_checksums=True)
        extensions, place = block.exts or [], os.devnull
        for test in block.cfg["tests"]:
            if not os.path.isabs(test):
                obtain(block, test)
                asked[test]["is_test"] = True
        _make_extensions(block)
    finally:
        block.close_log()
        os.unlink(block.logfile)
    sums = {one["path"][1:]: one["checksum"] for one in (*block.src, *block.patches)}
    for one in extensions:
        if "src" in one:
            sums[one["src"][1:]] = block.get_checksum_for(one["checksums"], one["src"][1:], 0)
    for name, checksum in sums.items():
        checksum = checksum.get(name) if isinstance(checksum, dict) else checksum
        if name in asked:
            asked[name]["sums"] = re.findall(r"\b[0-9a-f]{64}\b", repr(checksum).lower())
    own = [one for one in extensions if one["name"].lower() == block.name.lower()] or extensions
    return {
        "files": list(asked.values()),
        "has_extensions": bool(extensions),
        "patches": [patch["name"] for patch in block.patches],
        "source": block.src[0]["path"][1:] if block.src else None,
        "own_extension": (own[-1]["name"], own[-1]["src"][1:]) if own and "src" in own[-1] else None,
    }


def _make_extensions(block):
    """Make each extension that has an easyblock of its own, since that may ask for more files."""
    quietly = {"error_on_failed_import": False, "error_on_missing_easyblock": False}
    for extension in block.exts or ():
        # Without its modules it may fail for any reason, and the build will show whether that matters.
        with suppress(Exception):
            get_easyblock_class(extension.get("easyblock"), name=extension["name"], **quietly)(
                block, extension
            )


def _url_of(place, name):
    if isinstance(place, tuple):
        return f"{place[0]}/{name}/{place[1]}"
    return place + name if place.endswith(("=", "/")) else f"{place}/{name}"
