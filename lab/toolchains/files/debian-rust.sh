# Unpacks Debian's Rust, with the libraries that it needs, so that it runs in any folder.
root=/out/root
unpack /tmp/rust $(with_libraries rustc cargo libstd-rust-dev | grep -vx libc6)
mkdir "$root"/{bin,lib}
mv /tmp/rust/usr/bin/{cargo,rustc,rustdoc} "$root/bin"
mv /tmp/rust/usr/lib/rustlib "$root/lib"
programs=("$root"/bin/*)

if [ "$DEBIAN_ARCH" != "$TARGET_DEBIAN_ARCH" ]; then
    # A procedural macro is loaded by the compiler, so it needs the machine's linker and C library.
    gcc=$(apt-cache "${as_if_empty[@]}" depends gcc | sed -n 's/.*Depends: gcc-\([0-9]\+\)$/\1/p')
    unpack /tmp/rust $(with_libraries "binutils-${TRIPLET/_/-}" | grep -vx libc6)
    mv "/tmp/rust/usr/bin/$TRIPLET-ld.bfd" "$root/bin/ld"
    unpack /tmp/gcc $(existing "gcc-$gcc" "gcc-$gcc-${TRIPLET/_/-}")
    mv "/tmp/gcc/usr/bin/$TRIPLET-gcc-$gcc" "$root/bin/gcc"
    programs=("$root"/bin/*)
    unpack "$root/sysroot" libc6 libc6-dev libgcc-s1 "libgcc-$gcc-dev"
    rm -rf "$root/sysroot/usr"/{share,include,lib/*/gconv,lib/gcc/*/*/{include,lib*san*}}
    ln -s usr/lib "$root/sysroot/lib"
    ln -s usr/lib64 "$root/sysroot/lib64"
    find "$root/sysroot" -lname '/*' | while read -r link; do ln -sfr "$root/sysroot$(readlink "$link")" "$link"; done
    cat > "$root/bin/machine-gcc" << END
#!/bin/sh
root=\${0%/bin/*}
exec "\$root/bin/gcc" --sysroot="\$root/sysroot" -B"\$root/bin" -B"\$root/sysroot/usr/lib/gcc/$TRIPLET/$gcc" -fno-use-linker-plugin "\$@"
END
    chmod +x "$root/bin/machine-gcc"

    as_if_empty=("${as_if_empty[@]/%=$DEBIAN_ARCH/=$TARGET_DEBIAN_ARCH}")
    read_lists
    unpack /tmp/target libstd-rust-dev
    mv /tmp/target/usr/lib/rustlib/*-linux-* "$root/lib/rustlib"
fi

find /tmp/rust/usr/lib/"$TRIPLET" -maxdepth 1 -name '*.so*' -exec mv -t "$root/lib" {} +
apt-get update -q --error-on=any
apt-get install -qy patchelf
# The old kind of path holds for the libraries' own libraries too.
for program in "${programs[@]}"; do patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$program"; done
