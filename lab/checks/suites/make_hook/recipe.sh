# Read by the Makefile's own shell: runs the recipe line $1, and says when it starts and how it ends.
# A line that a stopped run had finished is not run, and ends as it did then.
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
printf '[lab] recipe %s runs %s\n' $$ "$lab_line" >&2
if lab_finished passed "$lab_line"; then
    lab_status=0
elif lab_finished failed "$lab_line"; then
    lab_status=1
else
    lab_run "$1"
fi
echo "[lab] recipe $$ ended with $lab_status$lab_times" >&2
exit $lab_status
