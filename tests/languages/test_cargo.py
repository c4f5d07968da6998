"""`lab run` on Cargo projects."""

from tests.languages.conftest import DEBIANS_RUST
from tests.projects import changes
from tests.projects.changes import cases, write
from tests.support import commit_all

ARM = "aarch64/neoverse-n1"
COMPILES_C = """\
fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let out = std::env::var("OUT_DIR").unwrap();
    let compile = format!("cc -fPIC -c c.c -o {out}/c.o && ar rcs {out}/libc_part.a {out}/c.o");
    assert!(std::process::Command::new("sh").args(["-c", &compile]).status().unwrap().success());
    println!("cargo:rustc-link-search=native={out}\\ncargo:rustc-link-lib=static=c_part");
}"""


def package(name="p", more=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}'


def run_folder(lab, files, *options, **target):
    return changes.run_folder(lab, DEBIANS_RUST | files, *options, **target)


def run_change(lab, before, *rest, **target):
    return changes.run_change(lab, DEBIANS_RUST | before, *rest, **target)


def test_each_test_of_a_workspace_is_a_case_with_its_own_cause(lab):
    library = """\
/// ```ignore
/// sketch
/// ```
/// ```
/// assert_eq!(a::two(), 2);
/// ```
/// ```
/// assert_eq!(a::two(), 3, "the second example");
/// ```
pub fn two() -> i32 { 2 }
#[test] fn a_crashes() { unsafe { *(16 as *mut i32) = 1 } }
#[test] fn b_is_signed() { print!("no newline"); assert_eq!(200u8 as std::ffi::c_char as i32, -56); }
#[test] #[ignore = "slow"] fn c_waits() {}
#[test] #[should_panic] fn d_panics() { panic!("as it should") }
#[test] fn caught() { let _ = std::panic::catch_unwind(|| panic!("harmless")); panic!("the real one") }
#[test] #[should_panic(expected = "boom")] fn other_words() { panic!("bang") }
#[test] fn e_errs() -> Result<(), String> { Err("no such key".into()) }
"""
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["a", "b"]\nresolver = "2"\n',
        "a/Cargo.toml": package("a"),
        "a/src/lib.rs": library,
        "b/Cargo.toml": package("b", '[[test]]\nname = "own"\nharness = false\n'),
        "b/src/main.rs": (
            'fn main() {}\n#[test] fn here() { assert!(std::path::Path::new("src/main.rs").exists()) }'
        ),
        "b/tests/own.rs": 'fn main() { assert!(cfg!(target_arch = "x86_64"), "no port") }',
        "fuzz/Cargo.toml": package("fuzz", "[workspace]\n"),
    }
    done = run_folder(lab, files, "--target", ARM)
    outcomes = {
        "a/src/lib.rs::a_crashes": "failed",
        "a/src/lib.rs::b_is_signed": "passed",
        "a/src/lib.rs::c_waits": "skipped",
        "a/src/lib.rs::d_panics": "passed",
        "a/src/lib.rs::e_errs": "failed",
        "a/src/lib.rs::caught": "failed",
        "a/src/lib.rs::other_words": "failed",
        "a/src/lib.rs - two #3": "skipped",
        "b/src/main.rs::here": "passed",
        "b/tests/own.rs": "passed",
        "a/src/lib.rs - two": "passed",
        "a/src/lib.rs - two #2": "failed",
    }
    assert (done.status, cases(done, "outcome", target="x86_64")) == (1, outcomes), done
    on_arm = dict.fromkeys(("a/src/lib.rs::b_is_signed", "b/tests/own.rs"), "failed")
    assert cases(done, "outcome", target=ARM) == outcomes | on_arm, done
    reasons = cases(done, "reason", target=ARM)
    assert reasons["a/src/lib.rs::b_is_signed"].endswith("failed left: 200 right: -56"), done
    assert (
        "SIGSEGV" in reasons["a/src/lib.rs::a_crashes"] and "no such key" in reasons["a/src/lib.rs::e_errs"]
    )
    assert "the second example" in reasons["a/src/lib.rs - two #2"] and "no port" in reasons["b/tests/own.rs"]
    assert (
        reasons["a/src/lib.rs::caught"].endswith("the real one")
        and "boom" in reasons["a/src/lib.rs::other_words"]
    )
    assert "a::a_crashes" in done.check(target=ARM)["backtrace"]
    assert "were not tested: fuzz." in done.stdout
    assert "Compiling" not in done.log(done.check(target=ARM))

    one = lab.run("p", "--target", ARM, "--case", "*is_signed", "--case", "* - two")
    assert cases(one, "outcome") == {"a/src/lib.rs::b_is_signed": "failed", "a/src/lib.rs - two": "passed"}


def test_a_compile_error_on_one_cpu_is_a_regression_with_rustcs_words(lab):
    good = (
        "pub unsafe fn n(p: *const std::ffi::c_char) -> usize { std::ffi::CStr::from_ptr(p).count_bytes() }\n"
    )
    before = {"Cargo.toml": package(), "src/lib.rs": good}
    done = run_change(lab, before, {"src/lib.rs": good.replace("std::ffi::c_char", "i8")}, "--target", ARM)
    verdicts = {build["arch"]: build["verdict"] for build in done.builds(side="patched")}
    assert (done.status, verdicts) == (1, {"x86_64": "unchanged", "aarch64": "regressed"}), done
    assert "src/lib.rs:1:67: error[E0308]: mismatched types: expected `*const u8`" in done.stdout


def test_a_crate_without_tests_is_only_built(lab):
    done = run_folder(
        lab,
        {
            "Cargo.toml": package(more="[features]\nmore = []\n"),
            "src/lib.rs": "pub fn f() {}",
            "Makefile": "test:\n\tcargo test",
        },
    )
    assert (done.status, "for p: BUILT" in done.stdout) == (0, True), done


def test_features_are_tested_where_they_compile_and_a_change_may_not_break_one(lab):
    library = """\
#[cfg(feature = "nightly")] compile_error!("not on stable");
#[cfg(feature = "fast")] pub fn fast() -> u8 { 1 }
#[cfg(feature = "wide")] #[test] fn wide() { assert_eq!(1, 1) }
#[test] fn plain() {}
"""
    before = {
        "Cargo.toml": package(more="[features]\nnightly = []\nfast = []\nwide = []\n"),
        "src/lib.rs": library,
    }
    after = {"src/lib.rs": library.replace("{ 1 }", "{ true }").replace("1, 1", "1, 2")}
    done = run_change(lab, before, after)
    assert cases(done, name="features") == {
        "the feature fast compiles": "regressed",
        "the feature nightly compiles": "still-failing",
        "the feature wide compiles": "unchanged",
        "src/lib.rs::plain": "unchanged",
        "src/lib.rs::wide": "regressed",
    }, done
    assert "error[E0308]" in done.stdout and done.check("tests", side="patched")["outcome"] == "passed"


def test_build_scripts_and_macros_run_natively_unless_they_could_tell(lab):
    # The ELF machine of the running program.
    where = 'std::fs::read("/proc/self/exe").unwrap()[18]'
    script = 'fn main() {{ println!("cargo:rustc-env={}={{:?}}", ({where}, shared::one(), {})); }}'
    needs = '[dependencies]\nshared = {path = "../shared"}\n'
    files = {
        "Cargo.toml": package(
            more='[dependencies]\nm = {path = "m"}\nasks = {path = "asks"}\n'
            '[build-dependencies]\nshared = {path = "shared"}\n'
        ),
        "build.rs": script.format("PLAIN", 'std::env::var("HOST").unwrap()', where=where),
        "shared/Cargo.toml": package("shared"),
        "shared/src/lib.rs": "pub fn one() -> u8 { 1 }",
        "asks/Cargo.toml": package("asks", needs.replace("[dep", "[build-dep")),
        "asks/build.rs": script.format("ASKS", 'cfg!(target_arch = "aarch64")', where=where),
        "asks/src/lib.rs": 'pub const SAID: &str = env!("ASKS");',
        "m/Cargo.toml": package("m", f'{needs}sees = {{path = "../sees"}}\n[lib]\nproc-macro = true\n'),
        "m/src/lib.rs": """\
/// ```
/// assert_eq!(m::two!(), 2);
/// ```
#[proc_macro] pub fn two(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    (shared::one() + sees::one()).to_string().parse().unwrap()
}
#[test] fn own() { assert_eq!(shared::one(), 1) }
""",
        "sees/Cargo.toml": package("sees"),
        "sees/src/lib.rs": "pub fn one() -> u8 { 1 as std::ffi::c_char as u8 }",
        "src/lib.rs": """\
#[test] fn plain() { assert_eq!(env!("PLAIN"), "(62, 1, \\"aarch64-unknown-linux-gnu\\")") }
#[test] fn asks() { assert_eq!(asks::SAID, "(183, 1, true)") }
#[test] fn expands() { assert_eq!(m::two!(), 2) }
""",
    }
    files["Cargo.toml"] += "[workspace]\n"
    done = run_folder(lab, files, target=ARM)
    assert (done.status, list(cases(done, "outcome").values())) == (0, ["passed"] * 5), done


def test_an_example_of_edition_2024_has_its_own_words_as_its_cause(lab):
    library = '//! ```\n//! assert!(false, "it\'s wrong");\n//! ```'
    done = run_folder(lab, {"Cargo.toml": package().replace("2021", "2024"), "src/lib.rs": library})
    assert cases(done, "reason") == {"src/lib.rs": "the example: it's wrong"}, done


def test_a_mistake_in_the_manifest_and_a_file_that_git_ignores_are_named(lab):
    files = {"Cargo.toml": package(), "src/lib.rs": "", ".gitignore": "gen\n", "gen/x.txt": ""}
    done = run_change(lab, files, {"Cargo.toml": package(more="license = MIT\n")})
    assert (done.status, done.build(side="patched")["reason"][:25]) == (1, "Cargo.toml:5:11: error: i"), done
    done = run_folder(lab, files | {"src/lib.rs": 'pub const X: &str = include_str!("../gen/x.txt");'})
    assert (done.status, "git ignores gen/x.txt" in done.stdout) == (3, True), done


def test_a_toolchain_file_with_a_mistake_is_refused(lab):
    write(lab, {"Cargo.toml": package(), "rust-toolchain.toml": "[toolchain]\nchannel = 1.80.1\n"})
    done = lab.run("p")
    assert (done.status, "rust-toolchain.toml" in done.stderr, "line 2" in done.stderr) == (2, True, True), (
        done
    )


def test_a_sanitizer_watches_the_c_part_and_claims_no_more(lab):
    files = {"Cargo.toml": package(), "src/lib.rs": "#[test] fn t() {}"}
    done = run_folder(lab, files, "--instrument", "address")
    assert "address" not in done.check()["instruments"] and "no program was built" in done.stdout, done
    files |= {
        "build.rs": COMPILES_C,
        "c.c": "#include <stdlib.h>\nint from_c(void) { volatile char *p = malloc(4); return p[4] & 0; }\n",
        "src/lib.rs": 'extern "C" { fn from_c() -> i32; }\n#[test] fn t() { unsafe { from_c() }; }',
    }
    done = run_folder(lab, files, "--instrument", "address")
    assert (done.status, "heap-buffer-overflow" in done.stdout) == (1, True), done


def test_native_means_each_target(lab):
    files = {
        "Cargo.toml": package(),
        ".cargo/config.toml": '[build]\nrustflags = ["-C", "target-cpu=native"]\n',
        "src/lib.rs": '#[cfg(target_feature = "sve")] #[test] fn sve() {}\n'
        '#[cfg(target_feature = "dotprod")] #[test] fn dot() {}\n'
        '#[cfg(not(target_feature = "avx"))] #[test] fn no_avx() {}',
    }
    done = run_folder(lab, files, "--target", ARM, "--target", "aarch64/sve256", target="x86_64/v2")
    ran = {one["target"]: [case["name"].split("::")[1] for case in one["cases"]] for one in done.checks()}
    assert ran == {
        "x86_64/v2": ["no_avx"],
        ARM: ["dot", "no_avx"],
        "aarch64/sve256": ["dot", "no_avx", "sve"],
    }, done


def test_a_cpu_that_the_projects_flags_rule_out_is_skipped(lab):
    files = {
        "Cargo.toml": package(),
        ".cargo/config.toml": '[build]\nrustflags = ["-Ctarget-feature=+avx2"]\n',
        "src/lib.rs": "#[test] fn adds() { assert_eq!(std::hint::black_box(1.5f64) + 1.0, 2.5) }",
    }
    done = run_folder(lab, files, target="x86_64/v2")
    assert "not built for this CPU" in done.check()["reason"], done


def test_the_report_says_which_changed_lines_ran(lab):
    start = "#![no_std]\n#![forbid(unsafe_code, warnings)]\n"
    added = """\
pub fn sign(x: i32) -> i32 {
    if x < 0 { return -1; }
    #[cfg(target_arch = "aarch64")]
    let x = x + 0;
    match x {
        0 => 0,
        _ => 1,
    }
}
pub const fn two() -> i32 { 2 }
macro_rules! define { ($($name:ident)*) => { $(pub fn $name() -> u8 {
    7
})* } }
define! { seven }
#[cfg(windows)]
pub fn absent() { sign(1); }
#[test] fn t() { assert_eq!(sign(5) + seven() as i32, 8) }
"""
    before, after = {"Cargo.toml": package(), "src/lib.rs": start}, {"src/lib.rs": start + added}
    write(lab, DEBIANS_RUST | before)
    commit_all(lab.folder / "p")
    write(lab, after)
    done = lab.run("p", "--base", "main", "--target", "x86_64", "--target", ARM)
    lines = {
        one["line"] - 2: (len(one["compiled"]), len(one["ran"]), one["partly"])
        for one in done.results["coverage"]
    }
    whole, arm = (2, 2, False), (1, 1, False)
    assert lines == {
        1: whole,
        2: (2, 2, True),
        3: arm,
        4: arm,
        5: whole,
        6: (2, 0, False),
        7: whole,
        11: whole,
        12: whole,
        16: (0, 0, False),
        17: whole,
    }, done


def test_the_patched_side_reuses_objects_but_none_that_is_stale(lab, registry):
    registry.add_crate("slow", "1.0.0", {"src/lib.rs": "pub fn one() -> i32 { 1 }"})
    library = """\
extern "C" { fn from_c() -> i32; }
#[test] fn header() { assert_eq!(unsafe { from_c() }, slow::one()) }
#[test] fn text() { assert_eq!(other::TEXT, "1") }
"""
    before = {
        "Cargo.toml": package(more='[dependencies]\nslow = "1"\nother = {path = "other"}\n'),
        "build.rs": COMPILES_C,
        "src/lib.rs": library,
        "c.h": "#define N 1\n",
        "c.c": '#include "c.h"\nint from_c(void) { return N; }\n',
        "other/Cargo.toml": package("other"),
        "n.txt": "1",
        "other/src/lib.rs": 'pub const TEXT: &str = include_str!("../../n.txt");',
    }
    done = run_change(
        lab, before, {"c.h": "#define N 2\n", "n.txt": "2"}, "--build-option=--release", target=ARM
    )
    assert cases(done) == {"src/lib.rs::header": "regressed", "src/lib.rs::text": "regressed"}, done
    compiled = [
        path.name.partition("-")[0] for path in lab.cache.glob("ccache/**/changes/rust/*/*/outputs/*.rlib")
    ]
    assert "libother" in compiled and "libslow" not in compiled


def test_a_project_that_names_no_version_gets_the_newest_rust(lab):
    files = {
        "Cargo.toml": package(more='[dependencies]\nm = {path = "m"}\n'),
        "rust-toolchain.toml": '\ufeff[toolchain]\r\nchannel = "stable"\r\n',
        "m/Cargo.toml": package("m", "[lib]\nproc-macro = true\n"),
        "m/src/lib.rs": "use proc_macro::*;\n#[proc_macro] pub fn same(t: TokenStream) -> TokenStream { t }",
        # This was unstable until 1.87.
        "src/lib.rs": (
            "/// ```\n/// assert!(p::even());\n/// ```\n"
            "pub fn even() -> bool { m::same!(4u32.is_multiple_of(2)) }"
        ),
    }
    done = changes.run_folder(lab, files, target=ARM)
    assert (done.status, cases(done, "outcome")) == (0, {"src/lib.rs - even": "passed"}), done


def test_exec_and_a_cross_build_answer_as_the_target(lab):
    lab.write("t.rs", 'fn main() { println!("runs on {}", std::env::consts::ARCH) }')
    done = lab("exec", "--compiler", "rust-1.85", "--target", ARM, "--", "rustc -vV && rustc t.rs && ./t")
    assert "host: aarch64-unknown" in done.stdout and "runs on aarch64" in done.stdout, done
    write(
        lab,
        {
            "Cargo.toml": package(),
            "src/lib.rs": '//! ```\n//! assert!(cfg!(target_arch = "x86_64"));\n//! ```',
        },
    )
    scenario = (
        "sources: {p: {path: p}}\ncompiler: rust\n"
        "checks: [{name: t, suite: {run: cd $SRC/p && cargo test, format: cargo}}]\n"
    )
    assert cases(lab.run(scenario, "--target", ARM), "outcome") == {"src/lib.rs": "failed"}


def test_a_feature_that_rules_out_another_is_tested_without_it(lab):
    library = '#[cfg(all(feature = "f32", feature = "f64"))] compile_error!("one of them");\n'
    library += '#[test] fn narrow() { assert!(!cfg!(feature = "f64")) }\n'
    files = {"Cargo.toml": package(more="[features]\nf32 = []\nf64 = []\n"), "src/lib.rs": library}
    assert cases(run_folder(lab, files), "outcome", name="features") == {
        "the feature f32 compiles": "passed",
        "the feature f64 compiles": "passed",
        "src/lib.rs::narrow": "passed",
        "src/lib.rs with f64::narrow": "failed",
    }
