"""Scenario code stays in its box, and within its limits."""

import os
import secrets
import socket
import stat

import pytest

from tests.support import processes_naming

MARK = f"daemon-{secrets.token_hex(4)}"


@pytest.fixture(scope="module")
def run(make_lab):
    lab = make_lab()
    secret = lab.write("secret", "hunter2")
    lab.write("site/word", "granted")
    with socket.create_server(("127.0.0.1", 0)) as server:
        text = rf"""
            targets: x86_64
            mounts: {{site: /site}}
            limits: {{output: 1MiB, processes: 50, memory: 200MiB}}
            builds:
              first: {{steps: echo kept > $PREFIX/file}}
              second: {{needs: first, steps: "! touch $PREFIX_first/file && ! cat {secret}"}}
            checks:
              - {{name: user, run: test $(id -u) != 0 && touch ~/mine}}
              - {{name: files, run: "! ls {secret} && ! ls {lab.cache}"}}
              - {{name: variables, run: "! grep -a hunter2 /proc/*/environ"}}
              - {{name: network, run: "! true < /dev/tcp/127.0.0.1/{server.getsockname()[1]}"}}
              - name: read-only
                run: |
                  for folder in /usr /etc /lab/libexec /site $PREFIX_first $PREFIX_second; do
                    mount -o remount,rw $folder || true
                    if touch $folder/new; then exit 1; fi
                  done
                  grep granted /site/word
              - name: links
                run: |
                  cd $OUT; ln -s {secret} file; ln -s {lab.folder} folder; mkfifo pipe
                  mkdir shut; echo plain > shut/plain; chmod 4755 shut/plain; chmod 0 shut
              - name: escapes
                run: |
                  printf 'error: \033]0;title\007\033[2Jcaf\351 \377\376 done\n'; false
              - {{name: prints, run: "yes"}}
              - {{name: forks, run: "for n in $(seq 300); do sleep 600 & done; wait"}}
              - {{name: eats, run: "head -c 2G /dev/zero | tail"}}
              - {{name: daemon, run: "setsid bash -c 'sleep 600; : {MARK}' &"}}
        """
        return lab.run(text, "--mount", "site=site", env={"MY_TOKEN": "hunter2"})


@pytest.mark.parametrize("name", ["user", "files", "variables", "network", "read-only"])
def test_it_reaches_nothing_of_the_users(run, name):
    assert run.check(name)["outcome"] == "passed", run


def test_only_plain_files_are_kept_from_out(run):
    out = run.folder / run.check("links")["out"]
    assert sorted(path.name for path in out.rglob("*")) == ["plain", "shut"]
    assert not (out / "shut/plain").stat().st_mode & stat.S_ISUID


def test_escapes_and_broken_text_never_reach_the_terminal(run):
    assert "error: caf" in run.stdout and "done" in run.check("escapes")["excerpt"]
    assert not {"\x1b", "\x07"} & set(run.stdout + run.stderr)


@pytest.mark.parametrize(
    ("name", "limit"), [("prints", "1 MiB"), ("forks", "50 processes"), ("eats", "200 MiB")]
)
def test_a_runaway_is_stopped_at_the_stated_limit(run, name, limit):
    check = run.check(name)
    assert check["outcome"] == "failed" and limit in check["reason"]
    assert (run.folder / check["log"]).stat().st_size < 2 << 20


def test_a_daemon_ends_with_its_check(run):
    assert run.check("daemon")["outcome"] == "passed"
    assert not processes_naming(MARK)


@pytest.mark.parametrize(
    "locale", [{"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, {"LC_ALL": "tr_TR.UTF-8"}]
)
def test_odd_paths_work_in_any_locale(lab, locale):
    lab.write("mon projet, é:t/src/ça va.txt", "très bien\n")
    (lab.folder / "mon projet, é:t/src" / os.fsdecode(b"latin-\xe9")).touch()
    scenario = lab.write(
        "mon projet, é:t/scénario.yaml",
        """
        targets: x86_64
        sources: {s: {path: src}}
        matrix: {WORD: ["é $HOME; `x`"]}
        build: cp $SRC/s/* .
        checks:
          - {name: a, run: 'grep très "ça va.txt" && echo "$WORD"', stdout: '^é \\$HOME; `x`$'}
          - {name: b, run: "echo 'error: déjà vu'; false"}
        """,
    )
    run = lab("run", scenario, "--out", "mes résultats", env=locale)
    assert [check["outcome"] for check in run.checks()] == ["passed", "failed"], run
    assert lab("report", run.folder, "--format", "markdown", env=locale).stdout.count("déjà vu") >= 1
