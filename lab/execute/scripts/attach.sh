# Runs $LAB_CRASHING again, with a GDB on each emulated program, and prints the report of the first that crashes.
bash -eo pipefail -c "$LAB_CRASHING" > /dev/null 2>&1 &
command=$!
while kill -0 "$command" 2> /dev/null && [ ! -e /lab/run/backtrace ]; do
    for socket in /lab/run/gdb.*; do
        [ -S "$socket" ] || continue
        program=$(sed -n "s/^${socket##*.} //p" /lab/run/programs | tail -n 1)
        # A program that starts another in its place makes a socket of the same name.
        taken=$(mktemp -u /lab/run/taken.XXXXXX)
        mv "$socket" "$taken"
        gdb-multiarch -q -nx -batch -iex 'set debuginfod enabled off' -iex 'set auto-load off' \
            -iex 'set sysroot /' -ex "target remote $taken" -x /lab/continue.gdb -x /lab/crash.gdb \
            -ex "shell grep -q '^#0' $taken.txt && ln $taken.txt /lab/run/backtrace" \
            "$program" > "$taken.txt" 2>&1 &
    done
    sleep 0.05
done
cat /lab/run/backtrace
