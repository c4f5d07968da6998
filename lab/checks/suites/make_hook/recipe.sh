# Read by the Makefile's own shell: runs the recipe line $1, and says when it starts and how it ends.
(
    set -f
    IFS='
'
    joined=
    for line in $1; do
        case $line in *\\) joined="$joined${line%?} " ;; *) joined="$joined$line; " ;; esac
    done
    printf '[lab] recipe %s runs %s\n' $$ "${joined%; }" >&2
)
case $- in *e*) lab_strict='set -e;' ;; *) lab_strict= ;; esac
set +e
(eval "set --; $lab_strict $1")
lab_status=$?
echo "[lab] recipe $$ ended with $lab_status" >&2
exit $lab_status
