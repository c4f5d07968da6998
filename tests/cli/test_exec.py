"""`lab exec`."""

import shutil

import pytest

BYTES = """
    #include <stdio.h>
    #include <sys/prctl.h>
    int main(void) {
        int length = prctl(PR_SVE_GET_VL);
        printf("%d\\n", length < 0 ? 0 : length & PR_SVE_VL_LEN_MASK);
        return length > 0 && (length & PR_SVE_VL_LEN_MASK) > 16;
    }
    """


def test_each_distinct_output_is_printed_once_and_the_folder_is_untouched(lab):
    lab.write("t.c", BYTES)
    targets = "x86_64,aarch64/neoverse-n1,aarch64/sve256"
    done = lab("exec", "--target", targets, "--", "cc t.c && rm t.c && ./a.out")
    assert done.stdout == "== x86_64, aarch64/neoverse-n1\n0\n== aarch64/sve256 (exit status 1)\n32\n", done
    assert done.status == 1
    assert [path.name for path in lab.folder.iterdir()] == ["t.c"]


def test_with_no_command_it_is_a_shell(lab):
    lab.write("note", "here\n")
    done = lab("exec", input="uname -m; cat note; exit 7\n")
    assert (done.status, done.stdout) == (7, "aarch64\nhere\n"), done


@pytest.mark.parametrize("command", ["./a.out", "make"])
def test_a_program_for_another_cpu_is_no_answer(lab, command):
    lab.write("Makefile", "check: a.out\n\t./a.out\n")
    shutil.copy(shutil.which("true"), lab.folder / "a.out")
    done = lab("exec", "--target", "aarch64", "--", command)
    assert done.status == 3, done
    assert "a.out is not for aarch64" in done.stdout


@pytest.mark.parametrize(
    ("option", "complaint"), [("--target=aarch64/sve257", "sve256"), ("--timeout=soon", "--timeout: `soon`")]
)
def test_a_wrong_option_is_named(lab, option, complaint):
    done = lab("exec", option, "--", "true")
    assert (done.status, complaint in done.stderr) == (2, True), done


def test_in_a_folder_that_holds_the_cache(lab):
    lab.folder = lab.cache
    lab.write("a file", "it's $HOME\n")
    done = lab("exec", "--target", "x86_64", "--", "cat", "a file")
    assert (done.status, done.stdout) == (0, "== x86_64\nit's $HOME\n"), done
