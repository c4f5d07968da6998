CFLAGS = -O3
all: test_add
libadd.so: add.c
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@
test_add: test_add.c libadd.so
	$(CC) -O2 $< -L. -ladd -Wl,-rpath,$(CURDIR) -o $@
check: test_add
	./test_add
	./test_add checksum
