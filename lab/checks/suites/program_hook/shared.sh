# What the hooks share. A test program's output lies between two marks, which programs.py reads.

# Sets $chosen to the words that select the tests of the program named $1. Fails if none of them is to run.
choose() {
    local file=/lab/in/part/selected/${1//\//%}.txt
    chosen=()
    [[ ! -d /lab/in/part/selected ]] || { [[ -f $file ]] && mapfile -t chosen < "$file"; }
}

is_listing() { [[ -e /lab/in/part/listing ]]; }

# Runs the command that follows the program's name, and exits as it did.
marked() {
    printf '\n[lab] program %s\n' "$1"
    "${@:2}" 2>&1
    local status=$?
    printf '\n[lab] program ended %d\n' $status
    # A program that can't list its tests is run as one test, and the others must still be listed.
    is_listing || exit $status
    exit 0
}
