description: Real C, C++ and Fortran with every line changed. The ordinary build has gcov's counters.
sources: {cjson: {path: nothing}, tinyxml2: {path: nothing}, minpack: {path: nothing}}
change:
  sources:
    cjson: {debian: cjson=1.7.18-3.1+deb13u1}
    tinyxml2: {debian: tinyxml2=11.0.0+dfsg-1}
    minpack: {debian: minpack=19961126+dfsg1-5}
targets: [x86_64]
instrument: coverage
build:
  - |
    [ -e $SRC/cjson/cJSON.c ] || exit 0
    $CC --coverage -c $SRC/cjson/{cJSON,cJSON_Utils,test}.c
    $CC --coverage -o json cJSON.o test.o -lm
    $CXX --coverage -c $SRC/tinyxml2/{tinyxml2,xmltest}.cpp
    $CXX --coverage -o xml tinyxml2.o xmltest.o
    $FC --coverage -std=legacy -w -c $SRC/minpack/{lmder,lmder1,lmpar,qrfac,qrsolv,enorm,dpmpar}.f -x f77 $SRC/minpack/ex/file17
    $FC --coverage -o fit lmder*.o lmpar.o qr*.o enorm.o dpmpar.o file17.o
checks:
  - name: tests
    only: {side: patched}
    run: |
      ./json > /dev/null
      (cd $SRC/tinyxml2; mkdir -p resources/out; $BUILD/xml > /dev/null)
      ./fit < $SRC/minpack/ex/file22 > /dev/null
      gcov --json-format --stdout *.gcda > $OUT/gcov.json
