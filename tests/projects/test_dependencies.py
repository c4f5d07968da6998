"""One command is enough: what a project looks for is installed, and what it would download is fetched."""

import io
import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from textwrap import dedent

import pytest

from lab.cache.store import Cache
from lab.config.places import cache_root
from lab.sources.debian import copies_of
from lab.sources.inputs import Inputs
from tests.forges.conftest import github  # noqa: F401
from tests.projects.changes import CMAKE, MAKEFILE, PASSES, cases, run_change, run_folder, write
from tests.support import commit_all, git

USES_YAML = "#include <yaml.h>\nint main(void) { return 0; }\n"
USES_DEP = '#include "dep.h"\nint main(void) { return DEP; }\n'
CONFIGURE = "AC_INIT([p], [1])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
DEP = {
    "dep.h": "#define DEP 0\n",
    "CMakeLists.txt": "add_library(dep INTERFACE)\ntarget_include_directories(dep INTERFACE .)\n",
    "meson.build": "project('dep')\ndep = declare_dependency(include_directories: '.')\n",
}


def installed(done):
    return {one["package"] for one in done.results["installed"]}


def fetching(place, name="dep"):
    fetch = (
        f"include(FetchContent)\nFetchContent_Declare({name} {place})\nFetchContent_MakeAvailable({name})\n"
    )
    return f"{CMAKE}{fetch}target_link_libraries(t {name})\n"


@pytest.fixture
def upstream(tmp_path):
    """A server on loopback with DEP as dep.tar.gz."""
    with tarfile.open(tmp_path / "dep.tar.gz", "w:gz") as archive:
        for name, text in DEP.items():
            member = tarfile.TarInfo(f"dep/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            {"configure.ac": CONFIGURE, "Makefile.in": MAKEFILE},
            {
                "configure.ac": CONFIGURE.replace(
                    "AC_OUT",
                    "AC_SEARCH_LIBS([yaml_get_version], [yaml], [], [AC_MSG_ERROR([sorry])])\nAC_OUT",
                )
            },
        ),
        ({"Makefile": MAKEFILE}, {"Makefile": MAKEFILE + "LDLIBS := $(shell pkg-config --libs yaml-0.1)\n"}),
        (
            {"CMakeLists.txt": CMAKE},
            {
                "CMakeLists.txt": CMAKE
                + "find_library(L NAMES yaml)\nif(NOT L)\nmessage(FATAL_ERROR sorry)\nendif()\n"
            },
        ),
    ],
    ids=["autotools", "make", "cmake"],
)
def test_what_the_changes_build_files_look_for_is_installed(lab, before, after):
    done = run_change(lab, before | {"t.c": PASSES}, after | {"t.c": USES_YAML})
    assert (done.status, installed(done)) == (0, {"libyaml-dev"}), done
    assert "The lab installed libyaml-dev" in done.stdout


def test_an_optional_package_is_kept_only_if_tests_hang_on_it(lab):
    meson = """\
project('p', 'c')
dependency('jansson', required: false)
if dependency('yaml-0.1', required: false).found()
  test('t', executable('t', 't.c'))
endif
test('u', find_program('true'))
"""
    done = run_folder(lab, {"meson.build": meson, "t.c": USES_YAML})
    assert (installed(done), cases(done, "outcome")) == (
        {"libyaml-dev"},
        {"p.t": "passed", "p.u": "passed"},
    ), done
    again = run_folder(lab, {"t.c": USES_YAML + "\n"})
    assert (again.status, "ask meson" in again.stderr, installed(again)) == (0, False, {"libyaml-dev"}), again


def test_what_a_failure_had_installed_is_remembered_and_hides_no_regression(lab):
    write(lab, {"Makefile": MAKEFILE, "t.c": PASSES})
    commit_all(lab.folder / "p")
    first, second = (run_folder(lab, {"t.c": USES_YAML + end}) for end in ("", "\n"))
    assert ["trying again" in done.stderr for done in (first, second)] == [True, False]
    assert (second.status, installed(second)) == (0, {"libyaml-dev"}), second
    assert run_folder(lab, {}, "--base", "main").build(side="patched")["verdict"] == "regressed"


def test_a_program_and_a_locale_that_tests_want(lab):
    files = {
        "Makefile": "all: t\ncheck:\n\t./t\n\tsh pack.sh\n",
        "pack.sh": "echo | bzip2 > /dev/null\n",
        "t.c": "#include <err.h>\n#include <locale.h>\n"
        'int main(void) { if (!setlocale(LC_ALL, "de_DE.UTF-8")) errx(1, "no de_DE.UTF-8"); }\n',
    }
    done = run_folder(lab, files)
    assert (done.status, "locales-all" in installed(done), "libbz2-dev" in installed(done)) == (
        0,
        True,
        False,
    ), done


def test_a_module_that_tests_import_comes_from_debian_and_a_declared_one_from_pypi(lab):
    setup = "from setuptools import setup\nsetup(name='p', py_modules=[], install_requires=['s' + 'ix'])\n"
    test = "import pytest, six, mpmath\ndef test_it():\n    pytest.importorskip('yaml')\n"
    done = run_folder(lab, {"setup.py": setup, "test_a.py": test})
    assert (done.status, installed(done)) == (0, {"python3-mpmath", "python3-yaml"}), done
    assert "pip-target:six" in done.results["images"][0]["packages"]


@pytest.mark.parametrize("system", ["cmake", "meson"])
def test_a_download_is_fetched_before_the_build_and_pinned(lab, upstream, system):
    meson = "project('p', 'c')\ndep = subproject('dep').get_variable('dep')\n"
    meson += "test('t', executable('t', 't.c', dependencies: dep))\n"
    files = {
        "cmake": {"CMakeLists.txt": fetching(f"URL {upstream}/dep.tar.gz")},
        "meson": {
            "meson.build": meson,
            "subprojects/dep.wrap": "[wrap-file]\nsource_filename = d.tgz\n"
            f"source_url = {upstream}/dep.tar.gz\n",
        },
    }[system]
    done = run_folder(lab, files | {"t.c": USES_DEP})
    assert (done.status, done.results["substitutions"]) == (0, []), done
    assert f"{upstream}/dep.tar.gz" in [source["origin"] for source in done.results["sources"]]
    assert "sha256" in lab("init", "--print", "p").stdout


def test_debians_copy_stands_in_where_upstream_is_out_of_reach(lab, upstream):
    lists = fetching(f"GIT_REPOSITORY {upstream}/doctest/doctest.git GIT_TAG v2.4.11", "doctest")
    lists = lists.replace("p C", "p CXX").replace("t.c", "t.cc")
    done = run_folder(
        lab,
        {
            "CMakeLists.txt": lists,
            "t.cc": "#define DOCTEST_CONFIG_DISABLE\n#include <doctest/doctest.h>\n" + PASSES,
        },
    )
    ((wanted, used),) = (one.values() for one in done.results["substitutions"])
    assert (done.status, wanted, used.partition("=")[0]) == (0, "doctest v2.4.11", "Debian doctest"), done
    assert run_folder(lab, {"t.cc": "syntax error\n"}).status == 1


def test_the_project_is_not_blamed_for_a_file_that_its_stand_in_lacks(lab, upstream):
    fetch = f"FetchContent_Declare(Catch2 GIT_REPOSITORY {upstream}/catchorg/Catch2.git SOURCE_SUBDIR none)"
    lists = f"{CMAKE}include(FetchContent)\n{fetch}\nFetchContent_MakeAvailable(Catch2)\ninclude(Catch)\n"
    done = run_folder(lab, {"CMakeLists.txt": lists, "t.c": PASSES})
    assert (done.status, "may be at fault" in done.build()["reason"]) == (3, True), done


def test_each_of_debians_versions_is_tried(lab, upstream):
    fetch = f"FetchContent_Declare(Catch2 GIT_REPOSITORY {upstream}/catchorg/Catch2.git SOURCE_SUBDIR none)"
    lists = f"{CMAKE}include(FetchContent)\n{fetch}\nFetchContent_MakeAvailable(Catch2)\n"
    lists += "include(${catch2_SOURCE_DIR}/contrib/Catch.cmake)\n"  # Version 3 has moved it.
    done = run_folder(lab, {"CMakeLists.txt": lists, "t.c": PASSES})
    assert (done.status, "Debian catch2=2." in done.stdout) == (0, True), done


def test_only_the_options_that_an_external_project_needs_are_turned_off(lab, upstream):
    external = f"include(ExternalProject)\nExternalProject_Add(rival URL {upstream}/rival.tar.gz)\n"
    options = "".join(f'option({name} "" ON)\n' for name in ("P_SPEED", "P_PLOTS", "P_SIMD"))
    lists = f"{CMAKE}{options}if(P_SPEED OR P_PLOTS)\n{external}endif()\n"
    done = run_folder(lab, {"CMakeLists.txt": lists, "t.c": PASSES})
    assert (done.status, "rival could not be fetched" in done.stdout) == (0, True), done
    lab.write("p/CMakeLists.txt", f"{CMAKE}{options}if(P_SIMD)\nendif()\n{external}")
    assert "=OFF" not in lab("init", "p", "--print").stdout


def test_of_two_sources_with_one_home_page_the_namesake_comes_first(lab):
    copies = copies_of("https://github.com/catchorg/Catch2", "tests", Inputs(Cache(cache_root())))
    assert [copy.partition("=")[0] for copy in copies[:2]] == ["catch2", "catch"]


def test_a_submodule_that_is_not_checked_out_is_fetched(lab, upstream, tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "dep.h").write_text(DEP["dep.h"])
    commit_all(work)
    git(work, "update-server-info")
    shutil.copytree(work / ".git", tmp_path / "dep.git")
    modules = f'[submodule "dep"]\n\tpath = extern/dep\n\turl = {upstream}/dep.git\n'
    write(lab, {"Makefile": "CFLAGS = -Iextern/dep\n" + MAKEFILE, "t.c": USES_DEP, ".gitmodules": modules})
    commit_all(folder := lab.folder / "p")
    git(
        folder,
        "update-index",
        "--add",
        "--cacheinfo",
        f"160000,{git(work, 'rev-parse', 'HEAD').strip()},extern/dep",
    )
    git(folder, "commit", "-m", "Add dep")
    (folder / "extern/dep").mkdir(parents=True)
    done = run_folder(lab, {"t.c": USES_DEP + "\n"}, "--base", "main")
    assert cases(done, side="patched") == {"./t": "unchanged"}, done


def test_a_pull_request_fetches_from_a_new_server_only_if_it_is_trusted(lab, upstream, github):  # noqa: F811
    github.push_main({"CMakeLists.txt": CMAKE, "t.c": PASSES})
    github.push(1, {"CMakeLists.txt": fetching(f"URL {upstream}/dep.tar.gz"), "t.c": USES_DEP})
    refused = lab.run("--pr", github.pull_url(), "--target", "x86_64")
    assert (refused.status, "--trust-pr" in refused.stderr, "fetch dep" in refused.stderr) == (
        2,
        True,
        False,
    ), refused
    assert lab.run("--pr", github.pull_url(), "--target", "x86_64", "--trust-pr").status == 0


def test_an_extra_that_cannot_be_fetched_is_left_out_and_named(lab, upstream):
    extra = fetching(f"URL {upstream}/absent.tar.gz", "bulky_data").removeprefix(CMAKE)
    lists = f'{CMAKE}option(P_BULKY_TESTS "" ON)\nif(P_BULKY_TESTS)\n{extra}endif()\n'
    done = run_folder(lab, {"CMakeLists.txt": lists, "t.c": PASSES})
    assert (done.status, "bulky_data could not be fetched" in done.stdout) == (0, True), done


def test_the_tests_are_not_all_turned_off_for_want_of_a_download(lab, upstream):
    needed = fetching(f"URL {upstream}/absent.tar.gz", "bulky_data")
    lists = (
        needed.replace("enable_testing()", 'option(P_TESTS "" ON)\nif(P_TESTS)\nenable_testing()')
        + "\nendif()\n"
    )
    lab.write("p/CMakeLists.txt", lists)
    lab.write("p/t.c", PASSES)
    written = lab("init", "p", "--print")
    assert "P_TESTS" in lists and "-DP_TESTS=OFF" not in written.stdout and "cmake" in written.stdout, written


def test_a_tool_that_a_test_starts_is_installed_or_else_named(lab):
    test = "import subprocess\ndef test_bc():\n    subprocess.run(['bc', '-v'])\n"
    test += "def test_other():\n    subprocess.run(['not-in-debian'])\n"
    done = run_folder(
        lab, {"setup.py": "from setuptools import setup\nsetup(py_modules=[])\n", "test_a.py": test}
    )
    assert (done.status, list(cases(done, "outcome").values())) == (3, ["passed", "error"]), done


def test_a_program_that_configure_looks_for_is_installed_if_tests_hang_on_it(lab):
    code = CONFIGURE.replace("AC_PROG_CC", "AM_INIT_AUTOMAKE([foreign])\nAC_CHECK_PROG([BC], [bc], [yes])")
    files = {
        "configure.ac": code.replace("AC_CONFIG", 'AM_CONDITIONAL([WITH_BC], [test "$BC"])\nAC_CONFIG'),
        "Makefile.am": "TESTS = a.sh\nif WITH_BC\nTESTS += b.sh\nendif\n",
        "a.sh": "#!/bin/sh\n",
        "b.sh": "#!/bin/sh\nbc -v\n",
    }
    done = run_folder(lab, files)
    assert (installed(done), cases(done, "outcome")) == ({"bc"}, {"a.sh": "passed", "b.sh": "passed"}), done


def test_a_file_that_cmake_downloads_is_there_or_else_its_test_is_left_out(lab, upstream):
    lists = CMAKE
    for name in ("dep", "absent"):
        lists += f"file(DOWNLOAD {upstream}/{name}.tar.gz ${{CMAKE_BINARY_DIR}}/data/{name}.tgz)\n"
        lists += f"add_test(NAME reads.{name} COMMAND test -s data/{name}.tgz)\n"
    done = run_folder(lab, {"CMakeLists.txt": lists, "t.c": PASSES})
    assert cases(done, "outcome") == {"t": "passed", "reads.dep": "passed"}, done
    assert "were left out: reads.absent." in done.stdout


def test_a_module_that_only_the_images_own_python_has_is_supplied(lab):
    files = {"setup.py": "import setuptools\nsetuptools.setup()\n"}
    done = run_folder(lab, files | {"tests/test_a.py": "import typing_extensions\ndef test(): pass\n"})
    assert (done.status, done.results["installed"][0]["package"]) == (0, "python3-typing-extensions"), done


def test_a_generator_that_configure_goes_on_without_is_installed(lab):
    files = {
        "configure.ac": CONFIGURE.replace("AC_PROG_CC", "AM_INIT_AUTOMAKE([foreign])\nAC_PROG_LEX(noyywrap)"),
        "Makefile.am": "bin_PROGRAMS = t\nt_SOURCES = t.l\nTESTS = t\n",
        "t.l": f"%option noyywrap\n%%\n%%\n{PASSES}",
    }
    done = run_folder(lab, files)
    assert (done.status, [one["package"] for one in done.results["installed"]]) == (0, ["flex"]), done


def test_a_program_that_a_test_script_lacks_is_installed(lab):
    done = run_folder(lab, {"Makefile": "check:\n\t./t.test\n", "t.test": "#!/bin/sh\nxxd t.test\n"})
    assert (done.status, [one["package"] for one in done.results["installed"]]) == (0, ["xxd"]), done


def test_an_option_whose_download_cannot_be_had_is_turned_off(lab, upstream):
    fetch = (
        f"FetchContent_Declare(nowhere URL {upstream}/nowhere.tar.gz)\nFetchContent_MakeAvailable(nowhere)"
    )
    lists = f'{CMAKE}option(P_BENCH "" ON)\nif(P_BENCH)\ninclude(FetchContent)\n{fetch}\nendif()\n'
    done = run_folder(lab, {"CMakeLists.txt": lists, "t.c": PASSES})
    assert done.status == 0 and "nowhere could not be fetched" in done.stdout, done


def test_any_of_a_programs_names_may_be_debians(lab):
    lists = CMAKE + "find_program(DUMP NAMES no-such-program xxd REQUIRED)\n"
    done = run_folder(lab, {"CMakeLists.txt": lists, "t.c": PASSES})
    assert (done.status, [one["package"] for one in done.results["installed"]]) == (0, ["xxd"]), done


def test_the_plugin_of_an_unknown_mark_is_supplied(lab):
    files = {
        "setup.py": "import setuptools\nsetuptools.setup()\n",
        "pytest.ini": "[pytest]\naddopts = --strict-markers\n",
    }
    done = run_folder(
        lab, files | {"test_a.py": "import pytest\n@pytest.mark.timeout(99)\ndef test(): pass\n"}
    )
    assert (done.status, done.results["installed"][0]["package"]) == (0, "python3-pytest-timeout"), done


def test_debians_plugin_gets_debians_version_of_pytest(lab):
    test = """
        import pytest
        from importlib.metadata import distributions
        def test(mocker):
            [debians] = distributions(name="pytest", path=["/usr/lib/python3/dist-packages"])
            assert pytest.__version__ == debians.version
    """
    done = run_folder(lab, {"setup.py": "import setuptools\nsetuptools.setup()\n", "test_a.py": dedent(test)})
    assert (done.status, installed(done)) == (0, {"python3-pytest-mock"}), done


def test_a_program_that_ctest_cannot_find_is_installed(lab):
    files = {"CMakeLists.txt": CMAKE + "add_test(NAME dump COMMAND xxd t)\n", "t.c": PASSES}
    done = run_folder(lab, files)
    assert (done.status, [one["package"] for one in done.results["installed"]]) == (0, ["xxd"]), done


def test_a_program_that_a_cmake_package_lacks_is_installed(lab):
    finds = "find_program(xxd xxd)\ninclude(FindPackageHandleStandardArgs)\n"
    finds += "find_package_handle_standard_args(Dumper REQUIRED_VARS xxd)\n"
    wants = "set(CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR})\nfind_package(Dumper REQUIRED)\n"
    done = run_folder(lab, {"CMakeLists.txt": CMAKE + wants, "FindDumper.cmake": finds, "t.c": PASSES})
    assert (done.status, [one["package"] for one in done.results["installed"]]) == (0, ["xxd"]), done


def test_a_makefiles_own_clang_gets_the_package_with_its_sanitizers(lab):
    files = {"Makefile": "t: t.c\n\tclang $< -o $@\ncheck: t\n\t./t\n", "t.c": PASSES}
    done = run_folder(lab, files, "--instrument", "undefined")
    assert (done.status, done.check()["instruments"]) == (0, ["undefined"]), done
