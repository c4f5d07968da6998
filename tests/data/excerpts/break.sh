#!/bin/bash
# Break something for real, in the current folder. The argument says what.
set -e
CC=${CC:-gcc} CXX=${CXX:-g++}

noise() { for i in $(seq 3000); do echo "[$i/3000] cc -Werror -c error_$i.c"; done; }
program() { echo "$1" > main.c; shift; $CC -w -g main.c -o main "$@"; ./main; echo finished; }
chain() {
    echo 'template <class T> int size(T t) { return t.length(); }' > inner.h
    printf '#include "inner.h"\ntemplate <class T> int twice(T t) { return 2 * size(t); }\n' > outer.h
    printf '#include "outer.h"\nint main() { return twice(1); }\n' > main.cc
    "$@" -fdiagnostics-color=always -c main.cc
}
two_broken() {
    echo 'int a(void) { return alpha; }' > a.c
    echo 'int b(void) { return beta; }' > b.c
    printf '%%.o: %%.c\n\t%s -c $< -o $@\n' "$CC" > Makefile
    make -k "$@"
}
# What the out-of-memory killer does to the compiler proper.
killed() {
    mkdir -p bin; printf '#!/bin/sh\nkill -9 $$\n' > bin/cc1; chmod +x bin/cc1
    echo 'int x;' > big.c; $CC -B bin -c big.c
}

case $1 in
gcc) chain $CXX ;;
clang) chain clang++ ;;
link) program 'int missing(void); int main(void) { return missing(); }' ;;
link-inline)
    name=$(printf 'long_%.0s' {1..40})name
    echo "int missing(); inline int $name() { return missing(); } int main() { return $name(); }" > main.cc
    $CXX main.cc ;;
library) program 'int main(void) {}' -lnowhere ;;
cmake)
    printf 'cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nfind_package(Nowhere CONFIG REQUIRED)\n' > CMakeLists.txt
    cmake . ;;
cmake-list)
    printf 'cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nfind_package(PkgConfig)\n' > CMakeLists.txt
    echo 'pkg_check_modules(X REQUIRED nowhere elsewhere)' >> CMakeLists.txt
    cmake . ;;
ninja)
    echo 'int f(void) { return 1 }' > bad.c
    printf 'rule cc\n  command = %s -c $in -o $out\nrule slow\n  command = sleep 1; bash %s noise\n' "$CC" "$0" > build.ninja
    printf 'build bad.o: cc bad.c\nbuild rest: slow\n' >> build.ninja
    ninja -j 2 ;;
noise) noise ;;
ignored)
    echo '#error only a probe' > probe.c
    printf 'all:\n\t-%s -c probe.c\n\t@echo the table has 3 rows too many; exit 4\n' "$CC" > Makefile
    make ;;
norule) printf 'all: gone.c\n' > Makefile; make ;;
a-first) two_broken a.o b.o ;;
b-first) two_broken b.o a.o ;;
a-alone) two_broken a.o ;;
asan) program '#include <stdlib.h>
int main(void) { char *p = malloc(4); return p[4]; }' -fsanitize=address ;;
asan-memset) program '#include <stdlib.h>
#include <string.h>
int main(int n, char **v) { return *(char *)memset(malloc(4), 0, 4 + n); }' -fsanitize=address ;;
ubsan) program 'int main(int n, char **v) { return 2147483647 + n; }' -fsanitize=undefined -fno-sanitize-recover ;;
heap) program '#include <stdlib.h>
int main(void) { char *p = malloc(4); free(p); free(p); }' ;;
assert) program '#include <assert.h>
int main(void) { assert(1 + 1 == 3); }' ;;
segv) echo loading the model; program 'int main(void) { return *(volatile int *)0; }' ;;
python) python3 -c 'import json; json.loads("{")' ;;
killed) killed ;;
killed-and-broken) killed || two_broken a.o ;;
starved) echo 'int y[] = {[0 ... 1 << 27] = 1};' > big.c; ulimit -v 150000; $CC -c big.c ;;
esac
