# Finishes the emulators in /out/bin. QEMU has no options for a core's features, so a model's identification
# registers are changed in the program, as constants. The probe confirms each CPU that comes of it.
change() { perl -0777 -pi -e "s/\\Q\${\\ pack 'Q<', $2}/pack 'Q<', $3/ge" "$1/qemu-aarch64"; }
source /lab/in/programs.sh
if [ -e /out/bin/qemu-aarch64 ]; then
    # QEMU 11.1's Neoverse V1 has lost the BF16 that the core has, in ID_AA64ISAR1.
    change /out/bin 0x0011000001211032 0x0011100001211032
    # The N2 without SM3 and SM4, in ID_AA64ISAR0 and ID_AA64ZFR0.
    install -D -t /out/bin-no-sm4 /out/bin/qemu-aarch64
    change /out/bin-no-sm4 0x1221111110212120 0x1221100110212120
    change /out/bin-no-sm4 0x0000110100110021 0x0000100100110021
    mark_as_own /out/bin-no-sm4
fi
mark_as_own /out/bin
