# Makes an empty library for the build machine's own programs, which load /etc/ld.so.preload in a cell too.
mkdir -p "$OUT/lib/$LAB_TRIPLET"
$CC -shared -nostdlib -o "$OUT/lib/$LAB_TRIPLET/guard.so" -x c /dev/null
