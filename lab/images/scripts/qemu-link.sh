# Links each of $GUESTS' emulators with the plugin. They are static, so that a job's LD_PRELOAD can't reach them.
mkdir /out/bin
for guest in $GUESTS; do
    "${CROSS}gcc" -O2 -Wall -s -static-pie -fPIE -isystem /lab/qemu/include -o "/out/bin/qemu-$guest" \
        /lab/plugin/*.c "/lab/qemu/$guest.o" -Wl,--start-group /lab/qemu/*.a -Wl,--end-group -lm -latomic
done
