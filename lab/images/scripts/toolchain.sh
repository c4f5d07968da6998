# For a script that unpacks a toolchain in /out/root. Its programs are for $DEBIAN_ARCH, whose GNU name is $TRIPLET,
# and compile for $TARGET_DEBIAN_ARCH. $PACKAGE has the distribution's own version. The image gets /out/root as
# $FOLDER, and /out/layer as it is.
read_lists
mkdir /out/root /out/layer
: > /out/versions

# Prints the package that Debian's name for the current version leads to.
real_package() {
    apt-cache "${as_if_empty[@]}" depends "$PACKAGE" | sed -n 's/.*Depends: \(.*-[0-9.]\+-.*\)/\1/p' | head -1 | grep . || echo "$PACKAGE"
}

# Unpacks in the folder $1 the packages that follow.
unpack() {
    download "${@:2}"
    for file in /tmp/debs/*.deb; do
        dpkg-deb -W --showformat '${Package}:${Architecture} ${Version}\n' "$file" >> /out/versions
    done
    mkdir -p "$1"
    printf '%s\n' /tmp/debs/*.deb | xargs -P "$(nproc)" -I @ dpkg -x @ "$1"
    rm /tmp/debs/*.deb
    # Debian 12 still has files in /lib.
    for folder in "$1"/lib "$1"/lib64; do
        if [ -d "$folder" ]; then cp -a "$folder" "$1/usr" && rm -r "$folder"; fi
    done
}
