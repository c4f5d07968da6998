# Replaces -march=native and its kin among the arguments by what the compiler makes of them on the target.
cpu=@CPU@ notes=/tmp/.lab-native
[[ -d $notes ]] || mkdir -p "$notes" 2> /dev/null
is_probe=
for word; do [[ $word == -* || $PWD/$word != @(@PROBES@) ]] || is_probe=1; done
[[ $is_probe || " $* " != *" -m"@(arch|cpu)=native* ]] || : 2> /dev/null >> "$notes/used"
[[ $cpu ]] || return 0

asked=() others=() previous=
for word; do
    case $previous/$word in
    -X*/* | -mllvm/* | */-mllvm) others+=("$word") ;;
    */-march=* | */-mcpu=* | */-mtune=*) asked+=("$word") ;;
    # The features that Clang answers with override the command's own, so they must take those in.
    */-m*) others+=("$word") && [[ $family == clang ]] && asked+=("$word") ;;
    *) others+=("$word") ;;
    esac
    previous=$word
done

question="$own_driver${asked[*]}"
answer=$notes/${question//[\/ ]/_}
((${#answer} < 250)) || answer=$notes/$(md5sum <<< "$question" | cut -c -32)
if [[ -s $answer ]]; then
    said=$(< "$answer")
else
    emulator=(/lab/qemu/qemu-@ARCH@ -cpu "$cpu")
    [[ -x $emulator ]] || emulator=/lab/libexec/qemu-@ARCH@
    [[ -x $emulator ]] || emulator=() # A VM is that CPU itself.
    ask() {
        LD_PRELOAD= LD_LIBRARY_PATH=/opt/lab/drivers/usr/lib/@TRIPLET@ LC_ALL=C \
            "${emulator[@]}" "$own_driver" "$@" -### -S -x c /dev/null 2>&1
    }
    if ! said=$(ask "${asked[@]}"); then
        # If the driver runs, it has refused the option, and so will the compiler.
        ! ask > /dev/null || return 0
        : 2> /dev/null >> "$notes/unknown"
        echo "lab: ${driver##*/} can't be asked what \`native\` means on @ARCH@" >&2
        exit 1
    fi
    { echo "$said" > "$answer.$$" && mv "$answer.$$" "$answer"; } 2> /dev/null
fi

[[ $said =~ $'\n'\ [^$'\n']*cc1[^$'\n']* ]] || return 0
read -rd '' -a words <<< "${BASH_REMATCH//\"/}"
resolved=() previous=
for word in "${words[@]}"; do
    case $family/$previous/$word in
    gcc/--param/*) resolved+=(--param "$word") ;;
    gcc/*/-m* | gcc/*/--param=*) resolved+=("$word") ;;
    clang/-target-cpu/*)
        [[ @ARCH@ == @(x86_64|s390x) ]] && resolved+=("-march=$word") || resolved+=("-mcpu=$word")
        resolved+=(-Qunused-arguments)
        ;;
    clang/-tune-cpu/* | clang/-target-feature/*) resolved+=(-Xclang "$previous" -Xclang "$word") ;;
    esac
    previous=$word
done
set -- "${resolved[@]}" "${others[@]}"
