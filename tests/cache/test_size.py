"""The cache looks after itself, and an edit costs about its own size."""

import json
import os
import random
import tarfile

from lab.sources.parts import divided
from lab.system.files import walk
from tests.support import commit_all

MEGABYTE = 1 << 20
BIG = "{{targets: x86_64, build: head -c 30M /dev/urandom > {}, checks: {{name: a, run: 'true'}}}}"


def disk(folder):
    files = (entry.stat(follow_symlinks=False) for entry in walk(folder))
    return sum({status.st_ino: status.st_blocks * 512 for status in files}.values())


def test_a_run_prunes_what_was_used_least_and_no_run(lab):
    def builds():
        (row,) = (row for row in json.loads(lab("cache", "--json").stdout) if row["kind"] == "builds")
        return sorted(entry["what"] for entry in row["largest"])

    for name in ("first", "second", "first"):
        assert lab("run", lab.write(f"{name}.yaml", BIG.format(name))).status == 0
    assert builds() == ["first: build x86_64", "second: build x86_64"]
    done = lab("run", lab.write("third.yaml", BIG.format("third")), env={"LAB_CACHE_SIZE": "80M"})
    assert "pruned" in done.stderr and builds() == ["first: build x86_64", "third: build x86_64"]
    assert len(json.loads(lab("runs", "--json").stdout)) == 4
    assert "LAB_CACHE_SIZE: `big`" in lab("run", "first.yaml", env={"LAB_CACHE_SIZE": "big"}).stderr


def test_a_cache_in_a_folder_with_the_users_own_files_leaves_them_alone(lab):
    names = ("thesis/data", "builds/release", f"results/{'ab' * 20}", "scratch/tmp_notes")
    files = [lab.write(lab.cache / name / "file", bytes(MEGABYTE)) for name in names]
    # A new limit has the cache measured, even if other tests have freed disk space meanwhile.
    for name, limit in (("first", "2M"), ("second", "1M")):
        done = lab("run", lab.write(f"{name}.yaml", BIG.format(name)), env={"LAB_CACHE_SIZE": limit})
    assert "pruned" in done.stderr and lab("cache", "--max-size", "1K").status == 0
    assert [file for file in files if not file.exists()] == []


def test_an_edit_moves_no_other_file_to_another_part():
    draw = random.Random(1)
    for _ in range(20):
        sizes = {f"d{draw.randrange(30)}/f{n}": int(draw.lognormvariate(9, 2)) for n in range(1500)}
        before = list(divided(sizes))
        assert sorted(name for part in before for name in part) == sorted(sizes)
        sizes[draw.choice(list(sizes))] += 40
        assert len([part for part in divided(sizes) if part not in before]) <= 2


def test_an_edit_of_a_large_folder_costs_little_and_replays(lab, make_lab):
    draw = random.Random(1)
    for number in range(120):
        lab.write(f"p/data/{number % 7}/{number}.bin", draw.randbytes(200_000))
    lab.write("p/large.bin", draw.randbytes(6 * MEGABYTE))
    os.symlink("large.bin", lab.folder / "p/link")
    lab.write("p/t.c", "int main(void) { return 0; }\n")
    lab.write(
        "p/Makefile", b"t: t.c\ncheck: t\n\t./t\n\tcmp link large.bin && test `ls data/*/* | wc -l` = 120\n"
    )
    commit_all(lab.folder / "p")
    arguments = ("p", "--base", "HEAD", "--target", "x86_64")
    lab.write("p/t.c", "int main(void) { return 1 - 1; }\n")
    assert lab.run(*arguments).status == 0
    # The archives, git's objects, and the files, which the commit's checkout and both sides share.
    assert (before := disk(lab.cache)) < 3.5 * 30 * MEGABYTE

    lab.write("p/t.c", "int main(void) { return 1; }\n")
    lab.write("p/data/notes.txt", "private")
    assert (done := lab.run(*arguments)).status == 1, done
    assert disk(lab.cache) - before < 8 * MEGABYTE

    assert lab("bundle", done.folder, "--out", "run.tar.gz").status == 0
    with tarfile.open(lab.folder / "run.tar.gz") as bundle:
        parts = (bundle.extractfile(one).read() for one in bundle if "/inputs/" in one.name)
        assert not any(b"notes.txt" in part for part in parts)
    assert "failed in the same way" in make_lab()("repro", lab.folder / "run.tar.gz").stdout


def test_a_shared_file_gets_its_own_place_in_the_order_of_times(lab):
    for name in "abc":
        os.utime(lab.write(f"s/{name}", name.encode() * 4 * MEGABYTE), (1e9 + ord(name),) * 2)
    scenario = "sources: {s: {path: s}}\ntargets: x86_64\nchecks: {name: a, run: 'ls -t $SRC/s | xargs'}"

    def newest_first():
        done = lab.run(scenario)
        return done.log(done.check()).split()[-3:]

    assert newest_first() == ["c", "b", "a"]
    os.utime(lab.folder / "s/a")
    assert newest_first() == ["a", "c", "b"]
    os.utime(lab.folder / "s/a", (1e9,) * 2)
    assert newest_first() == ["c", "b", "a"]


def test_images_that_differ_by_a_package_share_the_rest(lab):
    # A check sees the files through an overlay, which gives each the number of links that it has below.
    check = "{name: a, run: 'stat -c links=%h /usr/lib/*/libgsl.a'}"
    for packages in ("libgsl-dev", "libgsl-dev, hello"):
        done = lab.run(f"packages: [{packages}]\ntargets: x86_64\nchecks: {check}")
        assert done.status == 0, done
    assert "links=1" not in done.log(done.check()).split()
