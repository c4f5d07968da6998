# Compiles QEMU's source, unchanged and with plugins, for $GUESTS. Debian's own emulators take no plugin.
# /out gets one object for each guest, and all else that it takes to link it with a plugin.
apt_get install -y "libglib2.0-dev:$DEBIAN_ARCH" device-tree-compiler flex bison \
    python3-{venv,pycotap,qemu-qmp,setuptools,wheel,distlib}
mkdir source build
tar -xf /lab/qemu/source.tar.xz -C source --strip-components=1 --exclude='*/roms/*'
cd build
../source/configure ${CROSS:+--cross-prefix="$CROSS"} --target-list="$(printf '%s-linux-user ' $GUESTS | xargs | tr ' ' ,)" \
    --without-default-features --enable-plugins --enable-trace-backends=nop \
    --disable-{debug-info,docs,download,install-blobs,qom-cast-debug,stack-protector,tools,werror}
ninja -j "$(nproc)" $(printf 'qemu-%s ' $GUESTS)
for guest in $GUESTS; do
    inputs=$(ninja -t query "qemu-$guest" | awk '$NF ~ /\.[oa]$/ { print $NF }')
    "${CROSS}ld" -r -o "/out/$guest.o" $(grep '\.o$' <<< "$inputs") --start-group $(grep '\.a$' <<< "$inputs") --end-group
done

mkdir /out/include
libraries=/usr/lib/$("${CROSS}gcc" -dumpmachine)
cp -r "$(find ../source/include -name qemu-plugin.h)" /usr/include/glib-2.0/* "$libraries"/glib-2.0/include/* /out/include
cp "$libraries"/lib{glib-2.0,pcre2-8,sysprof-capture-4,z}.a /out
