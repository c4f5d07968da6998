# Runs $LAB_CRASHING under QEMU. Each program that /lab/debug names waits for GDB. Status 99 says that none stopped.
bash -eo pipefail -c "$LAB_CRASHING" < /dev/null &
command=$!
while kill -0 "$command" 2> /dev/null; do
    for socket in /lab/run/gdb.*; do
        [ -S "$socket" ] || continue
        program=$(sed -n "s/^${socket##*.} //p" /lab/run/programs | tail -n 1)
        # A program that GDB kills exits with 0 under QEMU, so its runner must not go on to call that a pass.
        runner=$(awk -v self=$$ '/^PPid:/ && $2 != self { print $2 }' "/proc/${socket##*.}/status")
        for ending in kill quit; do
            printf 'define hook-%s\n%s\nend\n' $ending "${runner:+shell kill -STOP $runner 2> /dev/null}"
        done > /lab/run/endings.gdb
        status=0
        gdb-multiarch -q -iex 'set debuginfod enabled off' -iex 'set sysroot /' -iex 'set pagination off' \
            -iex 'set width 0' \
            -ex "target remote $socket" -ex "shell rm -f $socket" -x /lab/continue.gdb \
            -x /lab/run/endings.gdb "$program" || status=$?
        [ "$status" = 99 ] || exit "$status"
        rm -f "$socket"
    done
    sleep 0.05
done
exit 99
