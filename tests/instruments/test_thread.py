import pytest

from tests.conftest import ROOT
from tests.projects.changes import MAKEFILE, cases, run_change, run_folder

RACE = "data race between fill at handoff.c:10 and main at handoff.c:30"
TARGETS = ("x86_64", "aarch64/neoverse-n1")


@pytest.fixture(scope="module")
def watched(run_data):
    return run_data("instruments/thread/scenario.yaml", *(f"--target={name}" for name in TARGETS))


@pytest.mark.parametrize("target", TARGETS)
def test_a_flag_that_is_read_with_no_acquire_fails(watched, target):
    right, race = (watched.check(name, target=target) for name in ("right", "race"))
    assert (right["outcome"], right["instruments"]) == ("passed", ["thread"]), right
    assert (race["outcome"], race["reason"]) == ("failed", RACE)
    assert "on Arm a thread can see them in another order" in race["excerpt"]
    assert "hides any other in the same eight bytes" in race["notes"][0] and not right["notes"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("name", "what"), [("fence", "the fence in `main`"), ("assembly", "in `main`"), ("openmp", "libgomp")]
)
def test_what_the_sanitizer_cannot_follow_is_said_and_not_blamed(watched, target, name, what):
    check = watched.check(name, target=target)
    assert (check["outcome"], check["idle_instruments"]) == ("passed", ["thread"]), check
    assert "it can't follow" in check["notes"][0] and what in check["notes"][0]


def test_clangs_own_run_time_library_excuses_nothing(lab):
    scenario = lab.copy("instruments/thread") / "scenario.yaml"
    scenario.write_text(f"{scenario.read_text()}env: {{CC: clang}}\n")
    done = lab.run(scenario, "--target", "x86_64")
    outcomes = {check["name"]: check["reason"] for check in done.checks() if check["outcome"] != "passed"}
    assert outcomes == {"race": RACE}, done


def test_a_race_that_the_change_brings_has_regressed(lab):
    right = (ROOT / "tests/data/instruments/thread/handoff.c").read_text()
    project = {"t.c": right, "Makefile": "all: t\ncheck: t\n\t./t acquire\n"}
    wrong = right.replace("memory_order_release", "memory_order_relaxed")
    done = run_change(lab, project, {"t.c": wrong}, "--instrument", "thread")
    assert (done.status, cases(done)) == (1, {"./t acquire": "regressed"}), done


def test_an_emulated_pass_with_atomics_says_that_memory_order_was_not_tested(lab):
    scenario = lab.copy("instruments/thread") / "scenario.yaml"
    source = scenario.with_name("handoff.c")
    source.write_text(source.read_text().replace("_relaxed", "_consume"))
    options = ("--instrument", "none", "--target", TARGETS[1], "--check", "right", "--check", "openmp")
    done = lab.run(scenario, *options)
    (note,) = done.results["notes"]
    assert note.startswith("The threads of right share atomics") and "`--instrument thread`" in note


def test_a_crash_of_the_sanitizer_itself_is_not_the_softwares(lab):
    code = "#include <threads.h>\nint run(void *p) { return *(int *)p = 0; }\n"
    code += "int main(int n, char **v) { thrd_t t; thrd_create(&t, run, &n); thrd_join(t, 0); return n; }\n"
    done = run_folder(lab, {"t.c": code, "Makefile": MAKEFILE}, "--instrument", "thread")
    assert done.status == 3, done


def test_a_race_in_a_library_that_python_loads_fails(lab):
    lab.copy("instruments/thread", "src")
    lab.write(
        "src/t.py", "import ctypes as c\nc.CDLL('./lib.so').main(2, (c.c_char_p * 2)(b'', b'relaxed'))\n"
    )
    scenario = """
        sources: {src: {path: src}}
        build: $CC -shared -fPIC -O1 $SRC/src/handoff.c -o lib.so
        checks: {name: python, run: $PYTHON $SRC/src/t.py}
    """
    assert lab.run(scenario, "--target", "x86_64", "--instrument", "thread").check()["reason"] == RACE


def test_a_sanitizer_that_cannot_start_is_no_pass(lab):
    scenario = """
        build: echo 'int main(void) {}' | $CC -xc - -o t
        checks: {name: t, run: 'TSAN_OPTIONS=$TSAN_OPTIONS:suppressions=/nowhere ./t'}
    """
    assert lab.run(scenario, "--target", "x86_64", "--instrument", "thread").check()["outcome"] == "error"


def test_an_old_race_stays_old_when_its_function_and_its_variable_are_renamed(lab):
    code = """#include <pthread.h>
        int old_hits;
        void *old_work(void *none) { old_hits++; return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, old_work, 0); old_work(0); pthread_join(t, 0); }
    """
    project, renamed = {"t.c": code, "Makefile": MAKEFILE}, {"t.c": code.replace("old_", "lib_")}
    assert cases(run_change(lab, project, renamed, "--instrument", "thread")) == {"./t": "still-failing"}


def test_an_exception_that_passes_through_a_future_is_no_race(lab):
    code = """#include <cstring>
        #include <future>
        #include <unistd.h>
        int main() {
            auto promise = new std::promise<int>;
            auto future = promise->get_future();
            std::thread worker([&] {
                try { throw std::runtime_error("no result"); }
                catch (...) { promise->set_exception(std::current_exception()); }
                usleep(200000);
                delete promise;
            });
            int length = 0;
            try { future.get(); } catch (std::exception &error) { length = strlen(error.what()); }
            worker.join();
            return length != 9;
        }
    """
    done = run_folder(lab, {"t.cc": code, "Makefile": MAKEFILE}, "--instrument", "thread")
    assert (done.status, "an exception's owners" in done.stdout) == (0, True), done


def test_a_race_behind_std_async_shows_the_softwares_own_frames(lab):
    code = """#include <future>
        int hits;
        void add() { hits++; }
        int main() { auto done = std::async(std::launch::async, add); hits--; }
    """
    done = run_folder(lab, {"t.cc": code, "Makefile": MAKEFILE}, "--instrument", "thread")
    assert "data race between add() at t.cc:3 and main at t.cc:4" in done.stdout, done
    assert "__invoke" not in done.stdout, done


@pytest.mark.parametrize(("fenced", "status"), [(0, 1), (1, 0)], ids=["base", "patched"])
def test_a_race_that_a_fence_excuses_on_one_side_is_neither_fixed_nor_regressed(lab, fenced, status):
    code = """#include <pthread.h>
        int hits;
        void *work(void *none) { hits++; %s return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); work(0); pthread_join(t, 0); }
    """
    before, after = (code % ("__sync_synchronize();" * (side == fenced)) for side in (0, 1))
    done = run_change(lab, {"t.c": before, "Makefile": MAKEFILE}, {"t.c": after}, "--instrument", "thread")
    assert (done.status, cases(done)) == (status, {"./t": "unknown"}), done
    assert done.checks()[-1]["verdict"] == "unknown" and "the fence in `work`" in done.stdout


def test_threads_whose_atomics_are_all_relaxed_get_the_note_on_memory_order(lab):
    code = """#include <pthread.h>
        #include <stdatomic.h>
        atomic_int ready;
        void *work(void *none) { atomic_store_explicit(&ready, 1, memory_order_relaxed); return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); return pthread_join(t, 0); }
    """
    done = run_folder(lab, {"t.c": code, "Makefile": MAKEFILE}, target=TARGETS[1])
    assert "share atomics" in done.stdout, done


@pytest.mark.parametrize(("racy", "verdict"), [("hit", "failing-differently"), ("missed", "still-failing")])
def test_a_race_in_another_function_of_one_hunk_is_new(lab, racy, verdict):
    def code(racy, step):
        lock = dict.fromkeys(("hit", "missed"), "std::lock_guard<std::mutex> held(lock); ") | {racy: ""}
        return f"""#include <mutex>
            #include <thread>
            struct Counts {{
                std::mutex lock; long hits, misses;
                void hit() {{ {lock["hit"]}hits{step}; }}
                void missed() {{ {lock["missed"]}misses{step}; }}
            }} counts;
            void work() {{ counts.hit(), counts.missed(); }}
            void other() {{ counts.{racy}(); }}
            int main() {{ std::thread a(other), b(other); a.join(), b.join(), work(); }}
        """

    project = {"t.cc": code("missed", "++"), "Makefile": MAKEFILE}
    done = run_change(lab, project, {"t.cc": code(racy, " += 1")}, "--instrument", "thread")
    assert cases(done) == {"./t": verdict}, done


def test_an_old_race_stays_old_in_a_new_helper_and_a_new_struct(lab):
    main = "int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); work(0); pthread_join(t, 0); }\n"
    old = "#include <pthread.h>\nlong done;\nvoid *work(void *none) {\ndone++;\nreturn 0; }\n"
    helper = "struct { long done; } stats;\nvoid count(void) {\nstats.done++;\n}"
    new = old.replace("done++", "count()").replace("long done;", helper)
    project = {"t.c": old + main, "Makefile": MAKEFILE}
    done = run_change(lab, project, {"t.c": new + main}, "--instrument", "thread")
    assert cases(done) == {"./t": "still-failing"}, done
