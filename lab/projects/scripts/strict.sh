# Read by the Makefile's own shell: runs the recipe line $1, for lab-make.
case $1 in *'$?'*) ;; *make*) lab_has_make=1 ;; esac
if [ -z "${lab_has_make:-}" ]; then
    eval "set --; $1"
    exit
fi
make() {
    command make "$@" && return
    lab_status=$?
    # The shell ignores -e where a command's status is being tested, as after `if` or before `||`.
    (set -e; : > "/tmp/.lab-unnoticed-$$"; false; rm "/tmp/.lab-unnoticed-$$")
    return $lab_status
}
(eval "set --; $1")
lab_status=$?
if [ -e "/tmp/.lab-unnoticed-$$" ]; then
    rm "/tmp/.lab-unnoticed-$$"
    [ $lab_status != 0 ] || lab_status=2
fi
exit $lab_status
