"""What is tested is the code that was asked for, whatever the caches hold."""

import os
import random
import re
import shutil
import subprocess
import time

import pytest

from tests.sources.patch_forms import FORMS, make_patch, with_gnu_patch, write_tree
from tests.support import commit_all, diff, git

# Each part of the program prints a number that comes to it by another route.
PARTS = {
    "header": ("c", "#include <value.h>\nint header(void) { return VALUE; }\n"),
    "optional": (
        "c",
        '#if __has_include("optional.h")\n#include "optional.h"\n#else\n#define OPTIONAL 0\n#endif\n'
        "int optional(void) { return OPTIONAL; }\n",
    ),
    "generated": ("c", "#include <made.h>\nint generated(void) { return MADE; }\n"),
    "flag": ("c", "int flag(void) { return FLAG; }\n"),
    "plain": ("c", "int plain(void) { return 1; }\n"),
    "outer": ("c", '#include "inner.c"\n'),
    "blob": (
        "c",
        '__asm__(".data; bytes: .incbin\\t\\"" TOP "/blob.bin\\"; .text");\n'
        "extern char bytes[];\nint blob(void) { return bytes[0]; }\n",
    ),
    "inline_asm": (
        "c",
        '__asm__(".include \\"asm.h\\"");\n'
        'int inline_asm(void) { int n; __asm__("mov $N, %0" : "=r"(n)); return n; }\n',
    ),
    "assembler": ("s", '.include "asm.h"\n.globl assembler\nassembler: mov $N, %eax\nret\n'),
}
# The Makefile names few of its dependencies, as many do.
MAKEFILE = """\
FLAG = 1
CFLAGS = -Igen -I$(TOP)/arch -I$(TOP)/generic -DFLAG=$(FLAG) -DTOP='"$(TOP)"' -Wa,--noexecstack
VPATH = $(TOP)
app: main.o {objects}
\t$(CC) -o app $^ $(TOP)/linked.ld -L$(PREFIX_lib)/lib -lneeded
%.o: %.c | gen
\tcp $(TOP)/asm.h . && $(CC) $(CFLAGS) -c $<
%.o: %.s
\tcp $(TOP)/asm.h . && $(CC) -Wa,--noexecstack -c $<
generated.o: gen
gen: generator.c
\t$(CC) -c $< && $(CC) generator.o -o generator && rm -rf gen && mkdir gen && ./generator
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(app C ASM)
set(FLAG 1)
configure_file(asm.h asm.h COPYONLY)
add_executable(generator generator.c)
add_custom_command(OUTPUT gen.done DEPENDS generator
  COMMAND rm -rf gen && mkdir gen && ./generator && touch gen.done)
add_executable(app main.c {sources} gen.done)
set_source_files_properties(generated.c PROPERTIES OBJECT_DEPENDS ${{CMAKE_BINARY_DIR}}/gen.done)
target_include_directories(app PRIVATE ${{CMAKE_BINARY_DIR}}/gen arch generic)
target_compile_definitions(app PRIVATE FLAG=${{FLAG}} TOP="${{CMAKE_SOURCE_DIR}}")
target_link_libraries(app ${{CMAKE_SOURCE_DIR}}/linked.ld -L$ENV{{PREFIX_lib}}/lib -lneeded)
"""
GENERATOR = """\
#include <stdio.h>
int main(void) { int n = 1; if (n % 2 == 0) fprintf(fopen("gen/made.h", "w"), "#define MADE %d\\n", n); }
"""
LIBRARY = "$CC -c $SRC/lib/needed.c && mkdir -p $PREFIX/lib && $AR rcs $PREFIX/lib/libneeded.a needed.o"
STEPS = {"make": "make -f $SRC/s/Makefile TOP=$SRC/s", "cmake": "cmake -G Ninja -S $SRC/s -B . && ninja"}


def project(system):
    names = [*PARTS, "needed"]
    main = "#include <stdio.h>\nextern char linked[];\nchar *address = linked;\n"
    main += "".join(f"int {name}(void);\n" for name in names) + "int main(void) {\n"
    main += "".join(f'printf("{name}=%d ", {name}());\n' for name in names)
    files = {f"{name}.{ending}": text for name, (ending, text) in PARTS.items()}
    if system == "make":
        files["Makefile"] = MAKEFILE.format(objects=" ".join(f"{name}.o" for name in PARTS))
    else:
        files["CMakeLists.txt"] = CMAKE.format(sources=" ".join(files))
    return files | {
        "main.c": main + 'printf("linked=%d\\n", (int)((long)address & 4095));\n}\n',
        "generator.c": GENERATOR,
        "inner.c": "int outer(void) { return 1; }\n",
        "generic/value.h": "#define VALUE 1\n",
        "generic/made.h": "#define MADE 1\n",
        "arch/README": "Headers for one architecture.\n",
        "asm.h": ".set N, 1\n",
        "blob.bin": "1\n",
        "linked.ld": "linked = 1;\n",
    }


def renumbered(name, pattern=r"(?<= )\d+\b"):
    return lambda files, n: files | {name: re.sub(pattern, str(n), files[name], count=1)}


def toggled(name, macro):
    return lambda files, n: (
        without(files, name) if name in files else files | {name: f"#define {macro} {n}\n"}
    )


def without(files, name):
    return {other: text for other, text in files.items() if other != name}


def moved(files, _):
    old, new = sorted(["arch/value.h", "generic/value.h"], key=lambda name: name not in files)
    return without(files, old) | {new: files[old]}


EDITS = {
    "shadow": lambda files, n: files | {"arch/value.h": f"#define VALUE {n}\n"},
    "header": lambda files, n: files | {"generic/value.h": f"#define VALUE {n}\n"},
    "remove": toggled("arch/value.h", "VALUE"),
    "move": lambda files, n: moved(files, n) if {"arch/value.h", "generic/value.h"} & files.keys() else files,
    "optional": toggled("optional.h", "OPTIONAL"),
    "generator": renumbered("generator.c"),
    "flag": lambda files, n: renumbered(
        "Makefile" if "Makefile" in files else "CMakeLists.txt", r"(?<=FLAG )\d+|(?<=FLAG = )\d+"
    )(files, n),
    "plain": renumbered("plain.c"),
    "included": renumbered("inner.c"),
    "blob": lambda files, n: files | {"blob.bin": f"{n % 10}\n"},
    "assembler": renumbered("asm.h"),
    "linked": renumbered("linked.ld"),
    "needed": lambda files, _: files,
}


def clean_build(system, folder):
    """What the program prints when the machine's own tools build it from nothing; None if they can't."""
    for name in ("prefix", "build"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
    env = {"PATH": os.defpath, "CC": "gcc", "AR": "ar", "SRC": str(folder)}
    env |= dict.fromkeys(("PREFIX", "PREFIX_lib"), str(folder / "prefix"))
    script = f"({LIBRARY} && {STEPS[system]}) >&2 && ./app"
    done = subprocess.run(["sh", "-c", script], cwd=folder / "build", env=env, capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else None


def printed(run, **which):
    check = run.check(**which)
    assert check["outcome"] in ("passed", "blocked"), run
    return run.log(check).splitlines()[-1] if check["outcome"] == "passed" else None


def follow_edits(lab, system, rng, rounds):
    """Make each round's edits by a patch and in a checkout, and set both against a clean build."""
    scenario = f"""
        sources: {{s: {{path: s}}, lib: {{path: lib}}}}
        targets: x86_64
        builds:
          lib: {{sources: lib, steps: "{LIBRARY}"}}
          app: {{sources: s, needs: lib, steps: "{STEPS[system]}"}}
        checks: {{name: app, run: ./app}}
    """
    files, oracle = project(system), lab.folder / "oracle"
    for folder in (lab.folder, oracle):
        write_tree(folder / "s", files)
        write_tree(folder / "lib", {"needed.c": "int needed(void) { return 1; }\n"})
    expected = clean_build(system, oracle)
    assert expected and printed(lab.run(scenario, "--incremental")) == expected
    assert printed(lab.run(scenario)) == expected
    for number, names in enumerate(rounds, 1):
        new, n = files, 2 * number + (rng.random() < 0.3) * ("generator" not in names or number > 9)
        for name in names:
            new = EDITS[name](new, n)
        if "needed" in names:
            for folder in (lab.folder, oracle):
                (folder / "lib/needed.c").write_text(f"int needed(void) {{ return {n}; }}\n")
        form, patch = rng.choice([*FORMS]), []
        if new != files:
            text = make_patch(form, files, new, lab.folder / f"work{number}")
            assert with_gnu_patch(form, text, oracle / "s")
            patch = [f"--patch=s={lab.write('change.patch', text)}", "--side=patched"]
        expected, what = clean_build(system, oracle), (number, names, form)
        assert printed(lab.run(scenario, *patch)) == expected, what
        assert not patch or with_gnu_patch(form, text, lab.folder / "s")
        assert printed(lab.run(scenario, "--incremental")) == expected, what
        if rng.random() < 0.5:
            assert printed(lab.run(scenario)) == expected, what
        files = new


def test_each_kind_of_edit_gives_what_a_clean_build_does(lab):
    # The first three each change only the text of a C file, which is when the caches are trusted most.
    rounds = [["generator"], ["assembler"], ["included"], ["needed"], ["shadow", "optional", "blob"]]
    follow_edits(lab, "make", random.Random(0), rounds)


def random_edits(lab, seed, count):
    rng = random.Random(seed)
    rounds = [rng.sample([*EDITS], rng.choice([1, 1, 2])) for _ in range(count)]
    follow_edits(lab, ("cmake", "make")[seed % 2], rng, rounds)


def test_random_edits_give_what_a_clean_build_does(lab):
    random_edits(lab, 0, 2)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(1, 11))
def test_many_random_edits_give_what_a_clean_build_does(lab, seed):
    random_edits(lab, seed, 15)


def test_a_patch_to_one_file_takes_the_others_from_ccache_and_a_new_file_does_too(lab):
    lab.write("s/same.c", "#include <stdio.h>\n")
    lab.write("s/other.c", "int one;\n")
    scenario = """
        sources: {s: {path: s}}
        targets: aarch64
        build: CCACHE_STATSLOG=stats $CC -c $SRC/s/same.c; cat stats
    """
    for name, before, hit in (("other.c", "int one;\n", "direct"), ("new.h", "", "preprocessed")):
        run = lab.run(scenario, "--patch", lab.write("p", diff(name, before, "int two;\n")))
        assert f"{hit}_cache_hit" in run.log(run.build(side="patched")), run


def test_a_comment_that_decides_a_warning_is_compiled(lab):
    code = "int f(int n) { switch (n) { case 0: n++; /* fall through */\ncase 1: n++; } return n; }\n"
    lab.write("s/t.c", code)
    lab.write("p", diff("t.c", code, code.replace("fall through", "and then one")))
    run = lab.run(
        "sources: {s: {path: s}}\ntargets: x86_64\nbuild: $CC -Wextra -Werror -c $SRC/s/t.c", "--patch=p"
    )
    assert run.build(side="patched")["verdict"] == "regressed", run


@pytest.mark.parametrize("first", ["cp -r $SRC/s work", "mkdir work; cp $SRC/s/* work"])
def test_steps_that_cannot_run_twice_are_right_incrementally(lab, first):
    scenario = f"""
        sources: {{s: {{path: s}}}}
        targets: x86_64
        build: {first}; make -C work t
        checks: {{name: t, run: work/t}}
    """
    for status, outcome in ((0, "passed"), (1, "failed")):
        lab.write("s/t.c", f"int main(void) {{ return {status}; }}\n")
        assert lab.run(scenario, "--incremental").check()["outcome"] == outcome


def test_a_compiler_that_the_source_brings_is_not_cached(lab):
    wrapper = '#!/bin/sh\nexec /usr/bin/gcc -DN=0 "$@"\n'
    lab.write("s/bin/gcc", wrapper).chmod(0o755)
    lab.write("s/t.c", "int main(void) { return N; }\n")
    scenario = """
        sources: {s: {path: s}}
        targets: x86_64
        build: ccache $SRC/s/bin/gcc -c $SRC/s/t.c && $CC t.o
        checks: {name: t, run: ./a.out}
    """
    assert lab.run(scenario).status == 0
    lab.write("s/bin/gcc", wrapper.replace("N=0", "N=1"))
    os.utime(lab.folder / "s/bin/gcc", (1, 1))
    assert lab.run(scenario).check()["outcome"] == "failed"


@pytest.mark.parametrize("in_git", [False, True])
def test_make_sees_which_of_a_folders_files_is_newer(lab, in_git):
    lab.write("s/Makefile", b"t: t.o\nword: word.in\n\tcp word.in word\n")
    source = lab.write("s/t.c", "int main(void) { return 0; }\n")
    lab.write("s/word.in", "old\n")
    subprocess.run(["make", "t", "word"], cwd=source.parent, check=True, capture_output=True)
    time.sleep(0.02)
    source.write_text("int main(void) { return 1; }\n")
    lab.write("s/word.in", "new\n")
    if in_git:
        git(source.parent, "init", "-q")
        git(source.parent, "add", "t.c", "word.in")
    run = lab.run("""
        sources: {s: {path: s}}
        targets: x86_64
        build: make -C $SRC/s t word
        checks: [{name: t, run: $SRC/s/t}, {name: word, run: grep old $SRC/s/word}]
    """)
    assert [check["outcome"] for check in run.checks()] == ["failed", "failed"], run


def test_a_fresh_clone_is_the_same_source_and_generates_nothing_again(lab):
    lab.write("origin/Makefile", b"a: b\n\tfalse\n")
    lab.write("origin/a", "")
    lab.write("origin/b", "")
    commit_all(lab.folder / "origin")
    runs = []
    for pause in (0.01, 0.2):
        shutil.rmtree(lab.folder / "s", ignore_errors=True)
        git(lab.folder, "clone", "-q", "origin", "s")
        os.utime(lab.folder / "s/b", (time.time(), (lab.folder / "s/a").stat().st_mtime + pause))
        runs.append(lab.run("sources: {s: {path: s}}\ntargets: x86_64\nbuild: make -C $SRC/s"))
    assert [(run.build()["outcome"], run.build()["cached"]) for run in runs] == [
        ("passed", False),
        ("passed", True),
    ]


def test_a_cross_build_that_compiles_only_for_the_build_machine_is_the_labs_trouble(lab):
    lab.write("s/t.c", "int main(void) {}\n")
    lab.write("s/neon.c", "#include <arm_neon.h>\n")
    run = lab.run("""
        sources: {s: {path: s}}
        targets: aarch64
        builds:
          program: {sources: s, steps: gcc $SRC/s/t.c && ./a.out}
          by-path: {sources: s, steps: /usr/bin/gcc $SRC/s/t.c}
          library: {sources: s, steps: cc -c $SRC/s/t.c && ar rcs libt.a t.o}
          cleaned: {sources: s, steps: gcc $SRC/s/t.c && ./a.out && rm a.out}
          fails: {sources: s, steps: gcc -c $SRC/s/neon.c}
          tool: {sources: s, steps: $HOSTCC $SRC/s/t.c}
          broken-tool: {sources: s, steps: $HOSTCC $SRC/s/neon.c}
          generator: {sources: s, steps: gcc $SRC/s/t.c && ./a.out && $CC -c $SRC/s/t.c}
          broken: {sources: s, steps: gcc $SRC/s/t.c && $CC -c -Dmain=1 $SRC/s/t.c}
    """)
    outcomes = [build["outcome"] for build in run.builds()]
    assert outcomes == [*["error"] * 5, "passed", "failed", "passed", "failed"], run
    assert "made `a.out` for x86_64, and nothing for aarch64" in run.build("program")["reason"]


def test_an_axis_that_reaches_nothing_is_refused_or_noted(lab):
    lab.write("s/t.c", "int main(void) {}\n")
    scenario = """
        sources: {s: {path: s}}
        targets: x86_64
        matrix: {OPT: [O0, O2]}
        env: {CFLAGS: -$OPT}
        builds: {app: {sources: s, steps: $CC $CFLAGS $SRC/s/t.c}}
        checks: {name: t, run: ./a.out}
    """
    refused = lab.run(scenario)
    assert refused.status == 2 and "scenario.yaml:3: matrix.OPT: no build declares it" in refused.stderr
    assert lab.run(scenario.replace("run: ./a.out", "run: echo $OPT; ./a.out")).status == 2
    declared = scenario.replace("sources: s,", "sources: s, axes: OPT,")
    assert not lab.run(declared).results["notes"]
    for idle in (declared.replace("-$OPT", "-O1"), scenario.replace("-$OPT", "-O1")):
        assert "The values of OPT give the same programs" in lab.run(idle).stdout


def test_a_link_out_of_the_source_is_not_the_softwares_fault(lab):
    lab.write("common/shared.h", "")
    lab.write("s/t.c", '#include "shared.h"\n')
    (lab.folder / "s/shared.h").symlink_to("../common/shared.h")
    scenario = "sources: {s: {path: s}}\ntargets: x86_64\nbuild: $CC -c $SRC/s/t.c"
    run = lab.run(scenario)
    assert run.status == 3 and "is a link to ../common/shared.h" in run.build()["reason"], run
    assert lab.run(scenario.replace("$CC -c $SRC/s/t.c", "'false'")).status == 1


@pytest.mark.heavy
def test_each_emulated_cpu_gets_its_own_native_object(lab):
    lab.write("s/t.c", "#ifdef __ARM_FEATURE_SVE\n#include <arm_sve.h>\n#else\n#define svcntw() 4\n#endif\n")
    lab.write("s/main.c", '#include "t.c"\nint main(void) { return svcntw() < 4; }\n')
    run = lab.run(
        """
        sources: {s: {path: s}}
        targets: [neoverse-v1, neoverse-n1]
        build_mode: emulated
        build_per: target
        build: $CC -O3 -mcpu=native -c $SRC/s/main.c && $CC main.o
        checks: {name: t, run: ./a.out}
    """,
        "--jobs=1",
    )
    assert run.status == 0, run
