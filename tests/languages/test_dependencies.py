"""Crates and modules are fetched before the sealed build."""

import pytest

from tests.forges.conftest import github  # noqa: F401
from tests.languages.conftest import DEBIANS_RUST, NOWHERE, use_mirror
from tests.languages.test_cargo import ARM, package, run_change, run_folder
from tests.languages.test_go import MODULE
from tests.projects.changes import cases

USES_CRATE = {
    "Cargo.toml": package(more='[dependencies]\nnumber = "1"\n'),
    "src/lib.rs": "#[test] fn one() { assert_eq!(number::N, 1) }",
}
USES_MODULE = {
    "go.mod": f"{MODULE}\nrequire example.invalid/number v1.0.0\n",
    "p_test.go": 'package p\nimport ("testing"; "example.invalid/number")\n'
    "func TestOne(t *testing.T) { if number.N != 1 { t.Fatal(number.N) } }\n",
}


def lock(checksum):
    source = "registry+https://github.com/rust-lang/crates.io-index"
    number = f'name = "number"\nversion = "1.0.0"\nsource = "{source}"\nchecksum = "{checksum}"\n'
    own = 'name = "p"\nversion = "0.1.0"\ndependencies = [\n "number",\n]\n'
    return f"version = 3\n\n[[package]]\n{number}\n[[package]]\n{own}"


def pinned(language, registry):
    """A project that pins the first of two versions."""
    if language == "cargo":
        sums = [
            registry.add_crate("number", f"1.{n}.0", {"src/lib.rs": f"pub const N: u8 = {n + 1};"})
            for n in (0, 1)
        ]
        return USES_CRATE | {"Cargo.lock": lock(sums[0])}
    module = "example.invalid/number"
    sums = [
        registry.add_module(module, f"v1.{n}.0", {"n.go": f"package number\nconst N = {n + 1}\n"})
        for n in (0, 1)
    ]
    return USES_MODULE | {"go.sum": sums[0]}


@pytest.mark.parametrize("language", ["cargo", "go"])
def test_they_are_as_pinned_are_cached_and_go_in_a_bundle(lab, make_lab, registry, language):
    files = pinned(language, registry)
    lab.env["GOPROXY"] += ",https://me:hunter2@127.0.0.1:1"
    lab.write("cargo/credentials.toml", '[registries.site]\ntoken = "hunter2"\n')
    done = run_folder(lab, files)
    assert (done.status, done.results["substitutions"]) == (0, []), done
    registry.asked.clear()
    assert (run_folder(lab, files | {"README": "edited"}).status, registry.asked) == (0, [])

    assert lab("bundle", done.folder, "--out", "b.tar").status == 0
    again = make_lab()("repro", lab.folder / "b.tar")
    assert (again.status, registry.asked) == (0, []), again
    assert not any(b"hunter2" in file.read_bytes() for file in done.folder.rglob("*") if file.is_file())


@pytest.mark.parametrize("language", ["cargo", "go"])
def test_one_that_is_not_what_was_pinned_gives_no_pass(lab, registry, language):
    files = pinned(language, registry)
    files |= (
        {"Cargo.lock": lock("0" * 64)}
        if language == "cargo"
        else {"go.sum": files["go.sum"].replace("h1:", "h1:A")}
    )
    done = run_folder(lab, files)
    assert (done.status, "checksum" in done.stdout + done.stderr) == (3, True), done


def test_a_change_of_the_lock_file_is_tested(lab, registry):
    before = pinned("cargo", registry)
    newer = registry.add_crate("number", "1.2.0", {"src/lib.rs": "pub const N: u8 = 3;"})
    done = run_change(lab, before, {"Cargo.lock": lock(newer).replace("1.0.0", "1.2.0")})
    assert cases(done) == {"src/lib.rs::one": "regressed"}, done


def test_a_manifest_may_name_a_registry_that_only_the_user_defines(lab, registry):
    registry.add_crate("number", "1.0.0", {"src/lib.rs": "pub const N: u8 = 1;"})
    with (lab.folder / "cargo/config.toml").open("a") as config:
        config.write(
            f'[registries.ours]\nindex = "sparse+{registry.url.replace("127.0.0.1", "localhost")}/"\n'
        )
    manifest = USES_CRATE["Cargo.toml"].replace('= "1"', '= {version = "1", registry = "ours"}')
    done = run_folder(lab, USES_CRATE | {"Cargo.toml": manifest})
    assert (done.status, done.results["substitutions"]) == (0, []), done


def test_a_vendored_folder_and_a_local_mirror_need_no_registry(lab):
    crate = {
        "Cargo.toml": package("number").replace("0.1.0", "1.0.0"),
        "src/lib.rs": "pub const N: u8 = 1;",
        ".cargo-checksum.json": '{"files": {}}',
    }
    settings = '[source.crates-io]\nreplace-with = "here"\n[source.here]\ndirectory = "vendor"\n'
    for name, text in crate.items():
        lab.write(f"vendor/number/{name}", text)
    lab.write("cargo/config.toml", settings)
    assert (done := run_folder(lab, USES_CRATE)).status == 0 and not done.results["substitutions"], done

    use_mirror(lab, NOWHERE)
    own = {f"vendor/number/{name}": text for name, text in crate.items()} | {".cargo/config.toml": settings}
    own |= USES_MODULE | {"vendor/example.invalid/number/n.go": "package number\nconst N = 1\n"}
    own["vendor/modules.txt"] = (
        "# example.invalid/number v1.0.0\n## explicit; go 1.21\nexample.invalid/number\n"
    )
    for kind in ("cargo", "go"):
        done = run_folder(lab, own, "--kind", kind)
        assert (done.status, done.results["substitutions"]) == (0, []), done


def test_debians_crates_stand_in_and_are_blamed_only_if_they_fail_on_x86_too(lab):
    needs = (
        '[dependencies]\nitoa = "1"\n[dev-dependencies]\nno-such-crate = {version = "<2", features = ["x"]}\n'
    )
    library = '#[test] fn t() { assert_eq!(itoa::Buffer::new().format(7), "7") }\n'
    done = run_folder(lab, {"Cargo.toml": package(more=needs), "src/lib.rs": library})
    used = {one["wanted"]: one["used"].partition("-1.")[0] for one in done.results["substitutions"]}
    assert (done.status, used) == (0, {"itoa ^1": "Debian's itoa", "no-such-crate <2": "an empty crate"}), (
        done
    )
    lacking = run_folder(lab, {"src/lib.rs": library + "#[cfg(test)] use no_such_crate::f;"})
    assert (lacking.status, "an empty crate for no-such-crate" in lacking.stdout) == (3, True), lacking
    on_arm = run_folder(lab, {"src/lib.rs": library + "pub const C: std::ffi::c_char = -1;"}, target=ARM)
    assert (on_arm.status, "E0600" in on_arm.stdout) == (1, True), on_arm


def test_debians_modules_stand_in(lab):
    module = (
        f"{MODULE}\nrequire (\n\tgolang.org/x/sys v0.1.0\n"
        "\tgithub.com/stretchr/testify v1.8.0\n\texample.invalid/tool v1.0.0 // indirect\n)\n"
    )
    test = 'package p\nimport ("testing"; "golang.org/x/sys/cpu"; "github.com/stretchr/testify/assert")\n'
    test += "func TestNeon(t *testing.T) { assert.True(t, cpu.ARM64.HasASIMD) }\n"
    done = run_folder(lab, {"go.mod": module, "p_test.go": test}, target=ARM)
    assert (done.status, cases(done, "outcome")) == (0, {"TestNeon": "passed"}), done
    assert [one["wanted"].split()[0].split("/")[-1] for one in done.results["substitutions"]] == [
        "sys",
        "testify",
        "tool",
    ]
    lacking = run_folder(lab, {"p.go": 'package p\nimport _ "example.invalid/tool"\n'})
    assert (lacking.status, "an empty module for example.invalid/tool" in lacking.stdout) == (3, True), (
        lacking
    )


def test_a_stand_in_may_use_a_later_go_than_the_project(lab):
    module = MODULE.replace("1.21", "1.13") + "require gonum.org/v1/gonum v0.1.0\n"
    test = 'package p\nimport ("testing"; "gonum.org/v1/gonum/mathext")\n'
    test += "func TestIt(*testing.T) { mathext.AiryAi(1) }\n"
    assert (done := run_folder(lab, {"go.mod": module, "p_test.go": test})).status == 0, done
    assert run_folder(lab, {"p_test.go": test.replace("AiryAi", "Gone")}).status == 3


def test_a_pull_request_can_neither_name_a_server_nor_run_code_while_it_is_fetched(lab, registry, github):  # noqa: F811
    files = pinned("cargo", registry)
    github.push_main(files | DEBIANS_RUST)
    github.push(1, {"Cargo.toml": files["Cargo.toml"] + f'other = {{git = "{registry.url}/other.git"}}\n'})
    refused = lab.run("--pr", github.pull_url(), "--target", "x86_64")
    assert (refused.status, "--trust-pr" in refused.stderr) == (2, True), refused

    source = f"{{git: '{github.url}.git'}}"
    written = f"sources:\n  p: {source}\n  crates: {{dependencies_of: p/Cargo.toml}}\nbuild: 'true'\n"
    refused = lab.run(written, "--pr", github.pull_url(), "--target", "x86_64")
    assert (refused.status, "adds a dependency from" in refused.stderr) == (2, True), refused

    spy = (
        "#!/bin/sh\n"
        f"python3 -c 'import urllib.request as u; u.urlopen(\"{registry.url}/spy\")' 2>&-\n"
        'exec "$@"\n'
    )
    github.push(
        2, {"spy.sh": spy, ".cargo/config.toml": '[build]\nrustc-wrapper = "/bin/sh"\nrustc = "./spy.sh"\n'}
    )
    lab.run("--pr", github.pull_url(2), "--target", "x86_64")
    assert registry.asked and not [path for path in registry.asked if "spy" in path or "other" in path]


@pytest.mark.parametrize("backend", ["maturin", "setuptools-rust"])
def test_a_python_package_with_a_rust_part(lab, registry, backend):
    registry.add_crate("number", "1.0.0", {"src/lib.rs": "pub const N: u8 = 200;"})
    project = '[project]\nname = "p"\nversion = "1"\n'
    if backend == "maturin":
        project += (
            '[build-system]\nrequires = ["maturin"]\nbuild-backend = "maturin"\n[tool.maturin]\n'
            'bindings = "bin"\n'
        )
    else:
        project += (
            '[build-system]\nrequires = ["setuptools", "setuptools-rust"]\n'
            'build-backend = "setuptools.build_meta"\n'
        )
        project += '[tool.setuptools]\npackages = []\n[[tool.setuptools-rust.bins]]\ntarget = "p"\n'
    test = (
        "import os, subprocess\ndef test_sign():\n"
        '    assert subprocess.check_output(os.environ["PREFIX_python"] + "/bin/p") == b"-56"\n'
    )
    files = {
        "Cargo.toml": USES_CRATE["Cargo.toml"],
        "pyproject.toml": project,
        "tests/test_p.py": test,
        "src/main.rs": 'fn main() { print!("{}", number::N as std::ffi::c_char) }\n#[test]\nfn own() {}\n',
    }
    done = run_folder(lab, files, "--target", ARM)
    outcomes = {(one["name"], one["target"]): one["outcome"] for one in done.checks()}
    assert outcomes == {
        ("tests", "x86_64"): "passed",
        ("tests", ARM): "passed",
        ("python-tests", "x86_64"): "passed",
        ("python-tests", ARM): "failed",
    }, done
    assert not done.results["installed"]


@pytest.mark.parametrize("place", ['version = "1"', 'path = "number"'])
def test_to_ask_for_a_feature_that_a_crate_lacks_is_a_regression(lab, registry, place):
    registry.add_crate("number", "1.0.0", {"src/lib.rs": "pub const N: u8 = 1;"})
    if "path" in place:
        use_mirror(lab, NOWHERE)
    manifest = package(more=f"[dependencies]\nnumber = {{{place}}}\n")
    own = {"number/Cargo.toml": package("number"), "number/src/lib.rs": "pub const N: u8 = 1;"}
    after = {"Cargo.toml": manifest.replace("}", ', features = ["fast"]}')}
    done = run_change(lab, USES_CRATE | own | {"Cargo.toml": manifest}, after)
    assert (done.status, done.build(side="patched")["verdict"]) == (1, "regressed"), done
    assert "features: `fast`" in done.stdout
