# Lists in /out/releases the versions of $WHEEL that pip could install for $LAB_ARCH without building them.
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
glibc=$(getconf GNU_LIBC_VERSION)
options=(--only-binary :all: --platform "manylinux1_$LAB_ARCH" --platform "manylinux2014_$LAB_ARCH")
for minor in $(seq "${glibc##*.}" -1 5); do options+=(--platform "manylinux_2_${minor}_$LAB_ARCH"); done
python3 -m pip index versions "${options[@]}" ${PYTHON_VERSION:+--python-version "$PYTHON_VERSION"} -- "$WHEEL" |
    sed -n 's/^Available versions: //p' > /out/releases
