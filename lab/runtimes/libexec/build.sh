# Run in the tools image. Makes the libexec folder in /out.
source /lab/in/programs.sh
for arch in x86_64 aarch64 ppc64le s390x riscv64; do
    cp -L "/usr/bin/qemu-$arch" /out/
done
make_libexec /out
/out/qemu-aarch64 --version | sed -n 's/.* version \([0-9.]*\).*/QEMU \1/p' > /out/version
