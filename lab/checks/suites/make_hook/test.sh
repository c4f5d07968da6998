# Read by the Makefile's own shell: runs the recipe line $2 for the log $1. If that is one of Automake's tests,
# it says when the test starts and ends, and passes over one that is not to run.
. /lab/in/make/shared.sh
case $2 in *--test-name*) ;; *) lab_run "$2" && exit $lab_status ;; esac
lab_stem=${1%.log}
lab_name=$PWD/${lab_stem#./}
echo "[lab] test $lab_name runs" >&2
if lab_is_spared "${lab_name#/build/}"; then
    printf ':%s\n' 'test-result: SKIP' 'global-test-result: SKIP' 'copy-in-global-log: no' > "$lab_stem.trs"
    : > "$1"
    lab_status=0
else
    # Only where Automake's own driver starts the program itself is nothing reading what it prints.
    lab_before=${2%'"$tst"'*}
    case $lab_before in */test-driver\ *)
        case ${lab_before##* -- } in *[[:alnum:]]*) ;; *)
            set -- "$1" "$lab_before sh /lab/in/frameworks/launch.sh ${2#"$lab_before"}" ;;
        esac ;;
    esac
    lab_enter "${lab_name#/build/}"
    lab_run "$2"
fi
echo "[lab] test $lab_name ended$lab_times" >&2
exit $lab_status
