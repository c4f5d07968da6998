"""`lab run X.eb`, with the real EasyBuild."""

import hashlib
import json
import lzma
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lab.cache.store import Cache
from lab.errors import LabError
from lab.projects.recipes.eb_files import Finder, addresses
from lab.projects.recipes.eb_survey import File
from lab.results.progress import Progress
from lab.sources.fetch import Fetcher
from lab.sources.inputs import Inputs
from tests.recipes import tally
from tests.recipes.tally import easyconfig, in_checkout

GCC = "{'name': 'GCCcore', 'version': '14.2.0'}"
SUM = hashlib.sha256(tally.tarball()).hexdigest()


def checkout(lab, **easyconfigs):
    """Write a collection of easyconfigs, which spares the test EasyBuild's large one."""
    tally.keep_source(lab)
    for name, text in easyconfigs.items():
        lab.write(in_checkout(name), text)


def test_a_failure_names_the_step_and_shows_the_commands_own_error(lab):
    checkout(lab, tally=easyconfig(more="buildopts = 'CFLAGS=-Dstep=1'"))
    lab.write("s.yaml", "{name: s, recipe: {easybuild: tally-1.0.eb, easyconfigs: .}, targets: x86_64}")
    done = lab.run("s.yaml")
    assert done.status == 1, done
    build = done.build()
    assert (build["step"], done.check()["outcome"]) == ("build", "blocked")
    assert "expected identifier" in build["reason"] and "char step = -1" in build["excerpt"]
    assert "Build succeeded for 0 out of 1" in done.stdout


def test_an_easyconfig_with_no_tests_is_only_built(lab):
    checkout(lab, tally=easyconfig(more="runtest = None\nsanity_check_commands = []"))
    lab.write("s.yaml", "{name: s, recipe: {easybuild: tally-1.0.eb, easyconfigs: .}, targets: x86_64}")
    done = lab.run("s.yaml")
    assert (done.status, "BUILT: nothing was tested" in done.stdout) == (0, True), done
    report = lab("report", done.folder, "--format", "easybuild").stdout
    assert "**SUCCESS**" in report and "BUILT: nothing was tested" in report


def test_tests_that_the_shell_never_starts_have_not_run(lab):
    idle = {
        "bypassed": "pretestopts = 'ls >/dev/null && true || '",
        "echoed": "pretestopts = 'echo '",
        "replaced": "test_cmd = 'true'",
    }
    busy = {
        "prepared": "pretestopts = 'mkdir made && ls -d $_ && timeout 600 '",
        "twice": "pretestopts = 'make check && '",
        "nested": "pretestopts = 'echo && ('\ntestopts = ')'",
    }
    texts = {name: easyconfig(name, more) for name, more in (idle | busy).items()}
    checkout(lab, **texts)
    done = lab.run(*map(in_checkout, texts), "--target", "x86_64")
    assert done.status == 0, done
    untested = {one["name"] for one in done.builds() if "runs no test suite" in " ".join(one["notes"])}
    assert untested == {f"{name}-1.0.eb" for name in idle}


def test_a_patch_fixes_the_tests_on_aarch64_with_that_cpus_flags(lab):
    tally.keep_source(lab)
    sve = "postinstallcmds = ['echo SVE $($CC $CFLAGS -dM -E - < /dev/null | grep -c \"FEATURE_SVE 1\")']"
    saved_on_windows = "\ufeff" + easyconfig(toolchain=GCC, more=sve).replace("\n", "\r\n")
    lab.write("tally-1.0-GCCcore-14.2.0.eb", saved_on_windows.encode())
    lab.write("signed.patch", tally.SIGNED)
    done = lab.run("tally-1.0-GCCcore-14.2.0.eb", "--patch", "signed.patch")
    assert done.status == 0, done
    builds = {build["target"]: build for build in done.builds(side="patched")}
    assert [build["verdict"] for build in builds.values()] == ["unchanged", "fixed", "fixed"]
    before = done.build(side="base", target="aarch64/sve256")
    assert (before["step"], before["reason"]) == ("test", "error: the tally is 256, not 0")
    assert "\nSVE 1\n" in done.log(builds["aarch64/sve256"])
    assert "\nSVE 0\n" in done.log(builds["aarch64/neoverse-n1"])
    assert done.results["substitutions"][0]["wanted"] == "GCCcore/14.2.0"

    lab.env["EASYBUILD_SOURCEPATH"] = "/nowhere"
    assert lab("repro", done.folder, "--target", "x86_64").status == 0


def test_an_instrument_watches_the_easyconfigs_tests(lab):
    tally.keep_source(lab)
    lab.write("overrun.patch", tally.OVERRUN)
    lab.write("tally-1.0.eb", easyconfig(more="patches = [('overrun.patch', 1)]"))
    done = lab.run("tally-1.0.eb", "--target", "x86_64", "--instrument", "guard-pages")
    assert (done.status, done.build()["outcome"], done.check()["outcome"]) == (1, "passed", "failed"), done


def test_dependencies_are_built_once_or_taken_from_a_stack(lab):
    user = easyconfig(more="dependencies = [('zlib', '1.0')]\npretestopts = 'ls $EBROOTZLIB/bin/tally && '")
    checkout(lab, tally=user, zlib=easyconfig("zlib"))
    name, on = in_checkout("tally"), ("--target", "x86_64")
    built = lab.run(name, *on, "--dependencies", "build")
    assert built.status == 0, built
    assert [build["name"] for build in built.builds()] == ["zlib-1.0", "tally-1.0.eb"]
    assert not [one for one in built.results["substitutions"] if "zlib" in one["wanted"]]

    checkout(lab, tally=user + "moduleclass = 'math'")
    assert [build["cached"] for build in lab.run(name, *on, "--dependencies", "build").builds()] == [
        True,
        False,
    ]

    checkout(lab, zlib=easyconfig("zlib", "buildopts = 'CC=false'"))
    lacking = lab.run(name, *on, "--dependencies", "build")
    assert lacking.status == 3, lacking
    assert "the dependency zlib/1.0 failed in its build step" in lacking.build("tally-1.0.eb")["reason"]

    stack = lab.write("stack/zlib/bin/tally", "").parents[2]
    lab.write("stack/x86_64/zlib/1.0.lua", 'setenv("EBROOTZLIB", "/stack/zlib")\n')
    recipe = {"easybuild": name, "dependencies": "/stack/$LAB_ARCH"}
    lab.write("s.yaml", json.dumps({"name": "s", "recipe": recipe, "mounts": ["stack"]}))
    mounted = lab.run("s.yaml", *on, "--mount", f"stack={stack}")
    assert (mounted.status, [build["name"] for build in mounted.builds()]) == (0, ["tally-1.0.eb"]), mounted
    assert "These modules come from /stack/x86_64: zlib/1.0." in mounted.build()["notes"]

    lab.write("stack/zlib/bin/tally", b"\x7fELF".ljust(18, b"\0") + b"\xb7\0")
    foreign = lab.run("s.yaml", *on, "--mount", f"stack={stack}")
    assert (foreign.status, "another architecture" in foreign.build()["reason"]) == (3, True), foreign


def test_paths_name_the_versions_of_the_stand_ins(lab):
    more = """
dependencies = [('Python', '3.12.3'), ('Perl', '5.34.0')]
postinstallcmds = [
    'cd %(start_dir)s/perl && perl Makefile.PL PREFIX=%(installdir)s && make install',
    'mkdir -p %(installdir)s/lib/$(python -V | tr -d " " | tr P p | cut -d . -f 1,2)/site-packages',
]
sanity_check_paths = {
    'files': ['lib/perl5/site_perl/%(perlver)s/%(arch)s-linux-thread-multi/auto/Tally/.packlist'],
    'dirs': ['lib/python%(pyshortver)s'],
}
sanity_check_commands = ['perldoc -lm strict']"""
    with_cmake = """
easyblock = 'CMakeMake'
skipsteps = ['test']
builddependencies = [('CMake', '3.20.1')]
preconfigopts = 'cp %(start_dir)s/CMakeLists.txt{.example,} && '
versionsuffix = '-Python-%(pyver)s'"""
    checkout(lab, tally=easyconfig(more=more + with_cmake).replace("easyblock = 'ConfigureMake'\n", ""))
    done = lab.run(in_checkout("tally"), "--target", "x86_64")
    assert done.status == 0, done
    assert "Installed tally/1.0-Python-3.12.3." in done.log(done.build())


def test_each_kind_of_failure_is_told_apart(lab):
    checkout(
        lab,
        insane=easyconfig("insane", "sanity_check_commands = ['echo error: no licence file; false', 'true']"),
        hollow=easyconfig("hollow", "sanity_check_paths = {'files': ['bin/absent'], 'dirs': []}"),
        patchless=easyconfig("patchless", "patches = ['patchless-1.0_gone.patch']"),
        stopping=easyconfig("stopping", "stop = 'build'"),
        sourceless=easyconfig("sourceless", "sources = ['gone.tar.gz']\nchecksums = []"),
    )
    expected = {
        "insane": ("failed", "no licence file"),
        "hollow": ("failed", "bin/absent"),
        "patchless": ("failed", "patchless-1.0_gone.patch"),
        "stopping": ("error", "installed no module"),
        "sourceless": ("error", "can't get gone.tar.gz"),
    }
    done = lab.run(*map(in_checkout, expected), "--target", "x86_64")
    for name, (outcome, words) in expected.items():
        build = done.build(f"{name}-1.0.eb")
        assert (build["outcome"], words in build["reason"]) == (outcome, True), build
    assert done.build("insane-1.0.eb")["reason"] == "error: no licence file"


def test_a_ready_made_program_for_x86_64_is_no_pass_on_aarch64(lab):
    static = ["cc", "-static", "-xc", "-", "-o", lab.write("vendor/ready", "")]
    subprocess.run(static, input=b"int main(void) {}", check=True)
    ready_made = "postinstallcmds = ['cp /vendor/ready %(installdir)s/bin/tally']"
    checkout(lab, tally=easyconfig(more=f"runtest = None\n{ready_made}\nsanity_check_commands = ['tally']"))
    lab.write("s.yaml", json.dumps({"recipe": {"easybuild": in_checkout("tally")}, "mounts": ["vendor"]}))
    done = lab.run("s.yaml", "--target", "aarch64/neoverse-n1", "--mount", "vendor=vendor")
    assert (done.status, "bin/tally is a program for x86_64" in done.stdout) == (1, True), done


def test_base_can_lack_an_option_or_a_dependency(lab):
    more = """buildopts = 'CFLAGS="-funsigned-char -fsigned-char -include zstd.h"'
builddependencies = [('header', '1.0')]"""
    install = "postinstallcmds = ['install -D /dev/null %(installdir)s/include/zstd.h']"
    checkout(lab, tally=easyconfig(more=more), header=easyconfig("header", install))

    def without(text):
        recipe = {"easybuild": in_checkout("tally"), "without": text}
        lab.write("s.yaml", json.dumps({"name": "s", "recipe": recipe, "targets": "x86_64", "reruns": 1}))
        return lab.run("s.yaml")

    for text in ("-fsigned-char", "header"):
        assert without(text).build("tally-1.0.eb", side="patched")["verdict"] == "fixed"
    elsewhere = without("bin/tally")
    assert (elsewhere.status, "can't go without `bin/tally`" in elsewhere.stderr) == (2, True), elsewhere


def test_base_can_lack_a_stand_in_unless_the_image_has_it_anyway(lab):
    more = """buildopts = 'CFLAGS="-fsigned-char -include zstd.h"'
dependencies = [('zstd', '1.5.7'), ('zlib', '1.3.1')]"""
    checkout(lab, tally=easyconfig(more=more))

    def without(text, **keys):
        recipe = {"easybuild": in_checkout("tally"), "without": text}
        lab.write("s.yaml", json.dumps({"recipe": recipe, "targets": "x86_64", "reruns": 1} | keys))
        return lab.run("s.yaml")

    assert without("zstd").build(side="patched")["verdict"] == "fixed"
    assert without("zlib").status == 2
    anyway = without("zstd", packages="libzstd-dev")
    assert "something else brings in libzstd-dev" in anyway.build(side="base")["reason"], anyway


def test_a_change_that_never_reaches_the_source_gets_no_verdict(lab):
    more = """skipsteps = ['extract', 'patch', 'configure']
prebuildopts = 'tar xf /home/lab/easybuild/sources/tally-1.0.tar.xz --strip-components=1 && '"""
    checkout(lab, tally=easyconfig(more=more))
    lab.write("broken.patch", tally.BROKEN)
    done = lab.run(in_checkout("tally"), "--target", "x86_64", "--patch", "broken.patch", "--side", "patched")
    assert (done.status, "the change can't be applied" in done.build()["reason"]) == (3, True), done


def test_mistakes_are_named_and_an_easyconfig_runs_only_in_the_sandbox(lab):
    tally.keep_source(lab)
    lab.write("unclosed.eb", easyconfig(more="patches = ["))
    lab.write("writes.eb", easyconfig(more=f"open('{lab.folder}/written', 'w')"))
    for name, words in {
        "unclosed.eb": "never closed",
        "writes.eb": "No such file",
        "zlib-1.3.1-GCCcore-14.2.eb": "zlib-1.3.1-GCCcore-14.2.0.eb",
    }.items():
        done = lab.run(name)
        assert (done.status, words in done.stderr, name in done.stderr) == (2, True, True), done
    assert not (lab.folder / "written").exists()


def test_capitals_source_dependencies_and_test_scripts_are_ordinary(lab):
    tally.keep_source(lab)
    lab.write("check.sh", "#!/bin/sh\necho error: the script ran; exit 1\n").chmod(0o755)
    lab.write("TALLY.EB", easyconfig(more="source_deps = [('nowhere', '1')]\ntests = ['check.sh']"))
    done = lab.run("TALLY.EB", "--target", "x86_64")
    assert (done.status, done.build()["reason"]) == (1, "error: the script ran"), done


@pytest.mark.heavy
def test_a_bundled_fault_is_fixed_on_aarch64_only(lab):
    done = lab.run("easybuild-muscle")
    assert done.status == 0, done
    assert [build["verdict"] for build in done.builds(side="patched")] == ["unchanged", "fixed"]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An upstream and a Debian mirror on loopback, and a finder that uses them."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    root = f"http://127.0.0.1:{server.server_port}"
    entry = f"Package: tally\nDirectory: pool\nChecksums-Sha256:\n {SUM} 1 tally_1.0.orig.tar.xz\n"
    files = {f"dists/{suite}/main/source/Sources.xz": lzma.compress(b"") for suite in ("trixie", "sid")}
    files["dists/bookworm/main/source/Sources.xz"] = lzma.compress(entry.encode())
    files |= {"pool/tally_1.0.orig.tar.xz": tally.tarball(), "good": tally.tarball(), "wrong": b"other"}
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    monkeypatch.setattr("lab.sources.debian.debian_mirror", lambda: root)
    monkeypatch.setenv("EASYBUILD_SOURCEPATH", str(tmp_path / "own"))
    monkeypatch.setenv("EASYBUILD_EXTRA_SOURCE_URLS", f"{root}/mirror")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def get(*names, sums=(SUM,), forges=None):
        file = File(
            name="tally.tar.xz", software="Tally", urls=[f"{root}/{name}" for name in names], sums=sums
        )
        return Finder(Fetcher(Inputs(cache), Progress()), forges).get(file, (), ())

    with Cache(tmp_path / "cache") as cache:
        yield get
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("urls", "origin"), [(["gone", "good"], "/good"), (["gone"], ".orig.tar.xz"), (["wrong"], ".orig.tar.xz")]
)
def test_a_source_comes_from_upstream_or_else_from_debian_and_is_kept(site, urls, origin):
    found = site(*urls)
    assert (found.sha256, found.origin.endswith(origin)) == (SUM, True)
    assert site() == found


def test_easybuilds_mirror_comes_after_upstream(site, tmp_path):
    (copy := tmp_path / "mirror/t/Tally/tally.tar.xz").parent.mkdir(parents=True)
    copy.write_bytes(tally.tarball())
    assert site("gone").origin.endswith("/mirror/t/Tally/tally.tar.xz")


def test_gnu_has_a_second_host():
    file = File(name="m4.tar.gz", software="M4", urls=["https://ftpmirror.gnu.org/gnu/m4/m4.tar.gz"])
    assert "https://ftp.gnu.org/gnu/m4/m4.tar.gz" in addresses(file)


def test_the_source_path_comes_first_if_its_file_has_the_checksum(site, tmp_path):
    (own := tmp_path / "own/t/Tally/tally.tar.xz").parent.mkdir(parents=True)
    own.write_bytes(tally.tarball())
    assert "source path" in site("good").origin
    own.write_bytes(b"other")
    assert site("good").origin.endswith("/good")


def test_a_source_that_cannot_be_had_is_the_labs_error(site):
    with pytest.raises(LabError, match=r"has the sha256 .*Debian has no file with its checksum"):
        site("wrong", sums=("1" * 64,))


def test_a_stranger_gets_no_file_without_a_checksum_or_from_a_private_address(site):
    with pytest.raises(LabError, match="has no SHA-256 checksum"):
        site("good", sums=(), forges=frozenset())
    with pytest.raises(LabError, match="is on a private network"):
        site("wrong", sums=(hashlib.sha256(b"other").hexdigest(),), forges=frozenset())
