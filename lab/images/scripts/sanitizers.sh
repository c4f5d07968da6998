# Installs the target's own builds of the cross compiler's other run-time libraries.
# The cross compiler's copies are only fit to link against: its AddressSanitizer crashes at start.
packages=()
for library in "/usr/$TRIPLET"/lib/lib{*san,itm,quadmath}.so.?; do
    name=${library##*/}
    [ ! -e "$library" ] || packages+=("${name/.so./}:$DEBIAN_ARCH")
done
apt-get install -qy --no-remove "${packages[@]}"
