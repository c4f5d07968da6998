#!/bin/bash -p
# Each compiler command of a build comes through this. It is recorded, replaced, or run as it is.
here=${0%/*}
notes=/out/lab-bisect

# A sanitizer's build is the ordinary one with more flags, and is mixed in the same way.
added=()
while read -r line; do
    read -ra flags <<< "$line $LAB_FOR_SANITIZER"
    [[ " $* " == *" ${flags[*]} "* ]] || continue
    for ((at = $# - ${#flags[@]} + 1; at > 0; at--)); do
        [[ ${*:at:${#flags[@]}} == "${flags[*]}" ]] || continue
        added=("${flags[@]}")
        set -- "${@:1:at-1}" "${@:at+${#flags[@]}}"
        break 2
    done
done < "$here/sanitizers"

# A response file may hold the source and the flags, and be gone or changed by the next command.
words=()
for word; do
    if [[ $word == @* && -f ${word#@} ]]; then
        mapfile -d '' -O ${#words[@]} words < <(xargs -ra "${word#@}" printf '%s\0')
    else
        words+=("$word")
    fi
done
set -- "${words[@]}"

# A command is known by its words, without the names that pip, mktemp and the like make up for each build.
made_up='(/tmp/tmp\.?|/pip-[a-z-]+-|\.mesonpy-|/build-(env|via-sdist)-|/eb-)[A-Za-z0-9_]{8,10}([^A-Za-z0-9_-]|$)'
words=("$PWD" "$@")
names=()
while [[ ${words[*]} =~ $made_up ]]; do
    name=${BASH_REMATCH[0]%"${BASH_REMATCH[3]}"}
    words=("${words[@]//"$name"/${BASH_REMATCH[1]}<lab-${#names[@]}>}")
    names+=("${name#"${BASH_REMATCH[1]}"}")
done
# Nor does the time count that a Makefile stamps into its programs.
stamp='^(-D[A-Za-z0-9_]+=)(.*([0-9]:[0-9]{2}:[0-9]{2}|[0-9]{4}-[0-9]{2}-[0-9]{2}).*)'
for at in "${!words[@]}"; do
    [[ ${words[at]} == -D*[:-]* && ${words[at]} =~ $stamp ]] || continue
    words[at]="${BASH_REMATCH[1]}<lab-${#names[@]}>"
    names+=("${BASH_REMATCH[2]}")
done
read -r id _ < <(printf '%s\0' "${words[@]}" | md5sum)

with_names() {
    local number
    for number in "${!names[@]}"; do set -- "${@//"<lab-$number>"/"${names[number]}"}"; done
    "$@" || exit
}

compile() {
    set -- "$@" "${added[@]}"
    if [[ -e /lab/bin/ccache ]]; then with_names /lab/bin/ccache "$@"; else with_names "$@"; fi
}

# take_functions OBJECT OTHER LIST [NAME...]: give OBJECT the functions of OTHER, or only those named.
# A strong symbol wins over a weak one. The functions that both have are written to LIST.
take_functions() {
    local object=$1 other=$2 list=$notes/functions/$3.$id nm=${NM:-nm} objcopy=${OBJCOPY:-objcopy}
    local -x LC_ALL=C
    shift 3
    exported() { "$nm" -gp --defined-only "$@" | cut -d ' ' -f 2-; }
    mkdir -p "${list%/*}"
    paste <(exported "$other") <(exported -C "$other") | sed -n 's/^T \(.*\t\)T /\1/p' | sort |
        join -t $'\t' - <(exported "$object" | sed -n 's/^T //p' | sort) > "$list"
    (($#)) || set -- $(cut -f 1 "$list")
    # objcopy refuses an empty list.
    { echo .none; cut -f 1 "$list" | grep -Fxf <(printf '%s\n' "$@"); } > "$other.taken"
    { echo .none; exported "$other" | cut -c 3- | grep -Fxvf "$other.taken"; } > "$other.left"
    "$objcopy" --weaken-symbols="$other.taken" "$object" "$other.first" &&
        "$objcopy" --weaken-symbols="$other.left" "$other" &&
        "${objcopy%objcopy}ld" -r -o "$object" "$other.first" "$other" || exit
}

if [[ -e $here/record ]]; then
    mkdir -p "$notes"/{commands,levels,compilers}
    printf '%s\0' "${words[@]}" > "$notes/commands/$id"
    level=-O0
    for word; do [[ $word != -O* || $word == */* ]] || level=$word; done
    table=$notes/levels/${1##*/}$level
    [[ -e $table ]] || LC_ALL=C "$1" "$level" -Q --help=optimizers > "$table" 2> /dev/null < /dev/null
    [[ -e $notes/compilers/${1##*/} ]] || "$1" --version > "$notes/compilers/${1##*/}" 2> /dev/null < /dev/null
elif [[ -e $here/$id ]]; then
    [[ -d /tmp/lab-bisect ]] || mkdir -p "$notes/replaced" /tmp/lab-bisect
    echo "$id" >> "$notes/replaced/ids"
    source "$here/$id"
    exit
fi
compile "$@"
