# Read by the Makefile's own shell: runs the recipe line $1, and says when it starts and how it ends.
(
    set -f
    IFS='
'
    set -- $1
    IFS=' '
    printf '[lab] recipe %s runs %s\n' $$ "$*" >&2
)
# Make would have passed -e to the shell of such a Makefile.
lab_strict=
if grep -qs '^\.POSIX *:' GNUmakefile makefile Makefile; then lab_strict='set -e;'; fi
case $- in *e*) lab_strict='set -e;' ;; esac
set +e
(eval "set --; $lab_strict $1")
lab_status=$?
echo "[lab] recipe $$ ended with $lab_status" >&2
exit $lab_status
