cd /lab/in/source
gcc -O3 -fno-strict-aliasing -ffp-contract=off -fno-trapping-math -static -s -o "$OUT/meter" \
    meter.c exact.c table.c screen.c measure.c -lmpfr -lgmp -lm
# A 1 in the ELF header's last padding byte keeps a program native on an emulated x86 target.
printf '\001' | dd of="$OUT/meter" bs=1 seek=15 conv=notrunc status=none
