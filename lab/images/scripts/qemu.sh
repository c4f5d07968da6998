# Puts in /out the backport's emulators for a machine of $DEBIAN_ARCH, and the source of that same version.
apt_get download "qemu-user:$DEBIAN_ARCH/$suite-backports"
apt_get source --download-only --tar-only "qemu=$(dpkg-deb -f qemu-user_*.deb Version)"
mv qemu_*.orig.tar.xz /out/source.tar.xz
dpkg-deb -f qemu-user_*.deb Version | sed 's/^[0-9]*:\([0-9.]*\).*/QEMU \1/' > /out/version
mkdir /out/bin
dpkg-deb --fsys-tarfile qemu-user_*.deb | tar -x -C /out/bin --strip-components=3 $(printf './usr/bin/qemu-%s ' $GUESTS)
