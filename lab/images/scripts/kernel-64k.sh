# Puts in /out what kernel.sh does, for an arm64 kernel with 64 KiB pages, which Debian does not ship.
# It is built from Debian's source with only what the VM and ordinary programs use, and has no modules.
dpkg --add-architecture arm64
mkdir -p /tmp/lists/partial /tmp/archives/partial /tmp/linux /out/modules
apt-get update -q --error-on=any
apt-get install -qy cpio bc bison flex
cp /usr/bin/cpio /out/
cd /tmp
package=$(apt-cache show --no-all-versions linux-source | sed -n 's/^Depends: \(linux-source-[^ ,]*\).*/\1/p')
apt-get download -q "$package" ${EMULATED:+qemu-user:arm64}
for file in *.deb; do dpkg -x "$file" unpacked; done
[ -z "$EMULATED" ] || cp -L "unpacked/usr/bin/qemu-$EMULATED" /out/
# These headers are half of the source.
tar -xf "unpacked/usr/src/$package.tar.xz" -C linux --strip-components=1 --exclude=asic_reg
cd linux

printf 'CONFIG_%s=y\n' \
    ARM64_64K_PAGES ARM64_VA_BITS_48 ARM64_SVE ARM64_PTR_AUTH ARM64_BTI ARM64_MTE ARM64_PAN ARM64_TAGGED_ADDR_ABI \
    ARM64_USE_LSE_ATOMICS ARM64_HW_AFDBM TRANSPARENT_HUGEPAGE HIGH_RES_TIMERS NO_HZ_IDLE NUMA \
    PCI PCI_MSI PCI_HOST_GENERIC SERIAL_AMBA_PL011 SERIAL_AMBA_PL011_CONSOLE RTC_CLASS RTC_HCTOSYS RTC_DRV_PL031 \
    VIRTIO_MENU VIRTIO_PCI VIRTIO_CONSOLE NETDEVICES NET_CORE VIRTIO_NET NET UNIX INET IPV6 \
    NET_9P NET_9P_VIRTIO NETWORK_FILESYSTEMS 9P_FS OVERLAY_FS TMPFS TMPFS_XATTR DEVTMPFS INOTIFY_USER \
    BLK_DEV_INITRD BINFMT_ELF BINFMT_SCRIPT BINFMT_MISC ELF_CORE PROC_CHILDREN CROSS_MEMORY_ATTACH \
    USER_NS PID_NS NET_NS UTS_NS IPC_NS SYSVIPC POSIX_MQUEUE SECCOMP > wanted
export ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-
make KCONFIG_ALLCONFIG=wanted allnoconfig
grep -qx CONFIG_ARM64_64K_PAGES=y .config
make -j "$(nproc)" Image
cp arch/arm64/boot/Image /out/vmlinuz
