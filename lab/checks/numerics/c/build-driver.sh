$CC -std=gnu11 -O2 -g -fno-strict-aliasing -o "$OUT/driver" /lab/in/source/driver.c -ldl
