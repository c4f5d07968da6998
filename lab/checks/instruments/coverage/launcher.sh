#!/bin/bash -p
# Runs a compiler command as usual, and then has launcher.py do it again with probes if it read a changed file.
# Most commands read none, and are told apart here, since starting Python would cost more than ccache's hit.
here=${0%/*} compiler=$1
shift
ordinary=("$compiler" "$@")
[[ ! $LAB_TOOLCHAIN || $compiler == *fortran* ]] || ! type -P ccache > /dev/null || ordinary=(ccache "${ordinary[@]}")

sources=() listing=() dependencies='' output='' unsure='' previous=''
for word; do
    case $previous in
    -o) output=$word ;;
    -MF) dependencies=$word ;;
    -MT | -MQ) ;;
    *)
        case $word in
        @QUESTIONS@ | - | *-header) exec "${ordinary[@]}" ;;
        -MD) lists_all=1 ;;
        -o | -MF | -MT | -MQ | -MMD | -MP) ;;
        @* | -o?* | -M?* | -Wp,-M*) unsure=1 ;;
        -include*) precompiled=1 listing+=("$word") ;;
        -*) listing+=("$word") ;;
        @CODE@)
            [[ $PWD/$word != @(@PROBES@) ]] || exec "${ordinary[@]}"
            sources+=("$word") listing+=("$word")
            ;;
        *) listing+=("$word") ;;
        esac
        ;;
    esac
    previous=$word
done
[[ ${sources[*]}$unsure && $PWD/ != @(@PROBES@) ]] || exec "${ordinary[@]}"
"${ordinary[@]}" || exit
: >> /lab/records/launched

# Whether the files that $1 lists hold a changed one, or one that the build made and that has a changed line.
has_change() {
    local - file made=()
    grep -qFf "$here/names" <<< "$1" && return
    set -f
    for file in $1; do
        [[ $file == /usr/* || ! -f $file ]] && continue
        # A copy may keep the time of its source.
        [[ $file == @(/src|*../src)/* && ! $file -nt $here/names ]] || made+=("$file")
    done
    [[ $made ]] && grep -sqFf "$here/marks" -- "${made[@]}"
}

if [[ $unsure ]]; then :
elif [[ $compiler == *fortran* ]]; then
    grep -qFf "$here/names" <<< "${sources[*]}" || grep -qi '^[ #]*include' -- "${sources[@]}" || exit 0
# A list of dependencies may leave out what a precompiled header holds.
elif [[ $lists_all && -f ${dependencies:=${output%.*}.d} && ! ($precompiled && -e $here/headers) ]]; then
    has_change "$(< "$dependencies")" || exit 0
elif read_files=$("$compiler" "${listing[@]}" -M 2> /dev/null); then
    has_change "$read_files" || exit 0
fi

start="import sys; sys.path[0] = '$here'; from probes.launcher import main; main()"
if ! "${HOSTPYTHON:-/usr/bin/python3}" -EBS -c "$start" "$compiler" "$@" 2>> /lab/records/errors; then
    echo "no probes for ${sources[*]}" >> /lab/records/errors
    exec "${ordinary[@]}"
fi
