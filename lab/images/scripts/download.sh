# Functions that fetch $DEBIAN_ARCH's packages without installing them.
as_if_empty=(-o Dir::State::status=/dev/null -o "APT::Architecture=$DEBIAN_ARCH" -o "APT::Architectures=$DEBIAN_ARCH")

read_lists() {
    mkdir -p /tmp/lists/partial /tmp/archives/partial
    apt-get "${as_if_empty[@]}" update -q --error-on=any
}

# Prints those of the packages that the mirror has.
existing() { apt-cache "${as_if_empty[@]}" show "$@" 2> /dev/null | sed -n 's/^Package: //p' | sort -u || true; }

# Prints the packages, and the shared libraries that they need.
with_libraries() {
    local all=$(printf '%s\n' "$@" | sort -u) before=
    while [ "$all" != "$before" ]; do
        before=$all
        all=$({
            echo "$before"
            apt-cache "${as_if_empty[@]}" depends --important $before | sed -n 's/.*Depends: \(z\?lib.*\)/\1/p' |
                grep -vE -- '-(dev|cross|bin|perl|common|data|mgc)$' || true
        } | sort -u)
    done
    echo "$all"
}

# Downloads the packages into /tmp/debs.
download() { mkdir -p /tmp/debs && (cd /tmp/debs && apt-get "${as_if_empty[@]}" download -q "$@"); }
