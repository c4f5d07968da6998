# benchmarks/ulp.py adds the sources `testers` and `meter`.
extends: sleef-accuracy
packages: ["libmpfr-dev:target"]
builds:
  inputs:
    sources: [meter]
    arch: host
    steps: |
      (cd $SRC/meter && $CC -O2 meter.c exact.c table.c screen.c measure.c -o $BUILD/meter -lmpfr -lgmp -lm)
      mkdir -p $PREFIX
      for type in f:4 d:8; do
        ./meter table $PREFIX/${type%:*} sin ${type#*:} 1000000 $LAB_SEED -inf inf -inf inf
      done
  testers:
    sources: [testers]
    needs: [sleef, inputs]
    steps: |
      [ $LAB_ARCH = aarch64 ] || exec $CC -O2 -DSTRIDE=1021 $SRC/testers/slice.c -o slice -lmpfr
      for type in f:4 d:8; do
        $CC -O2 -march=armv8-a+sve -DSIZE=${type#*:} -DFUNCTION=Sleef_sin${type%:*}x_u10sve $SRC/testers/tester.c \
            -o tester-${type%:*} -L$PREFIX_sleef/lib -lsleef -lmpfr -lm
      done
checks:
  - {name: nothing, run: "true"}
  - name: ulp
    ulp: {library: $PREFIX_sleef/lib/libsleef.so, function: "Sleef_sin${TYPE}x_u10sve", samples: 1000000}
    matrix: &types {TYPE: [f, d]}
  - name: tester
    run: ./tester-$TYPE $PREFIX_inputs/$TYPE 8
    matrix: *types
  - name: exhaustive
    ulp: {library: $PREFIX_sleef/lib/libsleef.so, function: Sleef_sinf8_u10avx2, exhaustive: true}
  - {name: slice, run: ./slice}
