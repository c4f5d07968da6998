# Sourced by the scripts that make the lab's programs and emulators, with the libexec folder's sources in /lab/in.
compile() { (cd /lab/in && "${CC:-gcc}" -O2 -Wall -static -s -o "$@"); }

make_libexec() {
    compile "$1/enter" enter.c answers.c core.c facts.c guests.c hang.c lifts.c lookups.c trace.c
    compile "$1/exec" exec.c twins.c
    compile "$1/resume" -DRESUME exec.c twins.c
    compile "$1/catch" catch.c
    compile "$1/agent" agent.c job.c tree.c
    mark_as_own "$1"
}

mark_as_own() {
    # To emulate the machine's own architecture, binfmt must tell the emulator from its guests. The kernel
    # ignores the last padding byte of the ELF identification; the lab's binfmt rule wants it to be zero.
    for program in "$1"/*; do
        printf '\001' | dd of="$program" bs=1 seek=15 conv=notrunc status=none
    done
    # QEMU makes up an Arm /proc/cpuinfo, in which archspec knows no core. This copy reads the job's own.
    # It keeps the name, since that starts the messages by which the lab knows QEMU's own failures.
    [ ! -e "$1/qemu-aarch64" ] ||
        LC_ALL=C sed 's|/proc/cpuinfo|/proc/cpuinf_|g' "$1/qemu-aarch64" | install -D /dev/stdin "$1/cpuinfo/qemu-aarch64"
}
