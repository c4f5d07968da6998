# Each compiler's name leads here, with $driver, the compiler itself. For the target's compilers $family is set,
# and $own_driver is the same compiler's driver for the target, which can be asked what that CPU is.
# The job's own values hold where a build tool has cleared the environment.
[[ ${LAB_COMPILER_FLAGS+set} ]] || LAB_COMPILER_FLAGS=@FLAGS@
[[ ${LAB_CPU_FLAGS+set} ]] || LAB_CPU_FLAGS=@CPUFLAGS@
[[ ${LAB_COMPILER_LAUNCHER+set} ]] || LAB_COMPILER_LAUNCHER=@LAUNCHER@

# GCC calls itself to optimise at link time, with options that are already settled.
[[ ! $COLLECT_GCC ]] || exec "$driver" "$@"
for_sanitizer=()
if [[ $family && $LAB_COMPILER_FLAGS == *[![:space:]]* ]]; then
    read -rd '' -a flags <<< "$LAB_COMPILER_FLAGS"
    set -- "$@" "${flags[@]}"
    # GCC merges functions that are alike, and a sanitizer would give one's fault the other's place.
    [[ $family != gcc || $LAB_COMPILER_FLAGS != *-fsanitize=* ]] || for_sanitizer+=(-fno-ipa-icf)
    # QEMU would load a position-independent program where ThreadSanitizer has no shadow for it.
    if [[ $LAB_COMPILER_FLAGS == *-fsanitize=thread* && " $* " != *" "@(@UNLINKED@|-shared|-r)" "* ]]; then
        for_sanitizer+=(-no-pie)
    fi
    set -- "$@" "${for_sanitizer[@]}"
fi
if [[ $family && $LAB_CPU_FLAGS == *[![:space:]]* && " $* " != *" -m"@(arch|cpu)=* ]]; then
    read -rd '' -a flags <<< "$LAB_CPU_FLAGS"
    set -- "$@" "${flags[@]}"
fi
# Notes what each source is compiled for, to tell which CPUs the project requires.
if [[ $family ]]; then
    machine= output= previous= sources=()
    for word; do
        [[ $previous != -o ]] || output=$word
        case $word in
        -m*) machine+="$word " ;;
        -*) ;;
        @SOURCES@) [[ $PWD/$word == @(@PROBES@) ]] || sources+=("${word##*/}") ;;
        esac
        previous=$word
    done
    for word in "${sources[@]}"; do
        printf '%s\t%s\t%s\n' "$word" "$output" "$machine" 2> /dev/null >> /tmp/.lab-compiles
    done
fi
if [[ $family && " $* " == *" -m"@(arch|cpu|tune)=native[\ +]* ]]; then
    source /lab/native.sh
fi
[[ ! $LAB_COMPILER_LAUNCHER ]] || LAB_FOR_SANITIZER=${for_sanitizer[*]} exec "$LAB_COMPILER_LAUNCHER" "$driver" "$@"
[[ ! $LAB_TOOLCHAIN || $CCACHE_DISABLE || $driver == *fortran* ]] || exec @CCACHE@ "$driver" "$@"
exec "$driver" "$@"
