# Makes a VM's libexec folder and first file system in /out, with $CC and what kernel.sh left in /lab/kernel.
source /lab/in/programs.sh
mkdir -p /out/libexec /tmp/initrd/{dev,etc,kept,live,new,proc,scratch,stage,sys}
find /lab/kernel -name 'qemu-*' -exec cp {} /out/libexec/ ';'
make_libexec /out/libexec
cd /tmp/initrd
compile /tmp/initrd/init init.c
cp -r /out/libexec/agent /lab/kernel/modules .
echo 'nameserver 10.0.2.3' > etc/resolv.conf # QEMU's own
find . | /lab/kernel/cpio --quiet --create --format newc --owner 0:0 > /out/initrd
