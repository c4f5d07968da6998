# Makes the allocator of each pass, under every name that a distribution's loader gives to $LIB.
for pass in end start exact; do
    cp -r --no-preserve=mode /lab/in/stub "$OUT/$pass"
    $CC -O2 -Wall -shared -fPIC -fno-builtin -fexceptions -static-libgcc -pthread -Wl,-z,now \
        -DAT_END="$([ $pass = start ] && echo 0 || echo 1)" -DEXACT="$([ $pass = exact ] && echo 1 || echo 0)" \
        -o guard.so /lab/in/source/*.c -ldl
    for folder in "lib/$LAB_TRIPLET" lib64 lib; do
        install -D guard.so "$OUT/$pass/$folder/guard.so"
    done
done
