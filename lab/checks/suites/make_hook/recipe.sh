# Read by the Makefile's own shell: runs the recipe line $1, and says when it starts and how it ends. In a line of
# several commands, it says so of each program too.
lab_line=$(
    set -f
    IFS='
'
    joined=
    for line in $1; do
        case $line in *\\) joined="$joined${line%?} " ;; *) joined="$joined$line; " ;; esac
    done
    unset IFS
    set -- ${joined%; }
    printf %s "$*"
)
. /lab/in/make/shared.sh

lab_folder() {
    case $PWD in "$LAB_MAKE_TOP") lab_where= ;; *) lab_where=" (in ${PWD#"$LAB_MAKE_TOP"/})" ;; esac
}

lab_is_a_file() {
    case $1 in *[!A-Za-z0-9_./+-]*) false ;; */*) [ -f "$1" ] && [ -x "$1" ] ;; *) false ;; esac
}

# The command's own streams may be redirected, so descriptor 7 is the recipe's standard error.
lab_program() {
    lab_folder
    lab_input=
    [ ! -f /dev/stdin ] || lab_input=$(readlink /proc/self/fd/0)
    lab_name=$(set -f; set -- $*; printf %s "$*")${lab_input:+ < ${lab_input#"$PWD"/}}$lab_where
    printf '[lab] program %s runs %s\n' $$ "$lab_name" >&7
    if ! lab_is_spared "$lab_name"; then
        read -r lab_start lab_rest < /proc/uptime
        if [ $# = 1 ] && [ -n "$lab_prints_freely" ] && lab_is_a_file "$1"; then
            set -- sh /lab/in/frameworks/launch.sh "$1"
        fi
        # One whose output the line reads may pass what it has learnt to another, so it is no case of its own.
        LAB_CASE=${lab_prints_freely:+$LAB_CASE	$lab_name} "$@" 7>&- && lab_status=0 || lab_status=$?
        read -r lab_ended lab_rest < /proc/uptime
        lab_times=" from $lab_start to $lab_ended"
    fi
    printf '[lab] program %s ended with %s: %s\n' $$ "$lab_status$lab_times" "$lab_name" >&7
    return $lab_status
}

# A program whose output the line reads must print what it always does.
case $lab_line in *'>'* | *[!\|]\|[!\|]*) lab_prints_freely= ;; *) lab_prints_freely=1 ;; esac
lab_watched=
case $lab_line in *[\;\|\(]* | *'&&'*) lab_watched=$(LAB_LINE=$1 awk -f /lab/in/make/programs.awk) ;; esac
lab_folder
printf '[lab] recipe %s runs %s\n' $$ "$lab_line$lab_where" >&2
case $lab_watched in
    *lab_program*)
        echo "[lab] recipe $$ is watched" >&2
        lab_run "$lab_watched" 7>&2
        ;;
    *)
        ! lab_is_a_file "${lab_line%% *}" || lab_enter "$lab_line$lab_where"
        ! lab_is_a_file "$lab_line" || set -- "sh /lab/in/frameworks/launch.sh $lab_line"
        lab_is_spared "$lab_line$lab_where" || lab_run "$1"
        ;;
esac
echo "[lab] recipe $$ ended with $lab_status$lab_times" >&2
exit $lab_status
