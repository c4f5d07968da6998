# Runs one test of debian/tests/control. Usage: debian_autopkgtest.sh TREE RESTRICTIONS COMMAND
has() { [[ " $restrictions " == *" $1 "* ]]; }
restrictions=$2
cd "$1" || exit
export AUTOPKGTEST_TMP=$(mktemp -d) AUTOPKGTEST_ARTIFACTS=$OUT
export ADTTMP=$AUTOPKGTEST_TMP ADT_ARTIFACTS=$OUT
errors=$(mktemp)
# The packages are in /usr, as a test expects, and it knows none of the lab's variables.
unset CC CXX FC SRC BUILD OUT PREFIX PYTHON LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH CMAKE_TOOLCHAIN_FILE
bash -ec "$3" 2> "$errors"
status=$?
cat "$errors" >&2
if [ $status = 77 ] && has skippable; then
    exit 77
elif [ $status = 0 ] && [ -s "$errors" ] && ! has allow-stderr; then
    echo "error: the test wrote to standard error, and lacks allow-stderr: $(head -n 1 "$errors")"
    exit 1
fi
exit $((status == 77 ? 1 : status))
