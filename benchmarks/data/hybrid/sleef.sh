options=(-G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DSLEEF_BUILD_TESTS=OFF -DSLEEF_DISABLE_SSL=ON)
options+=(-DSLEEF_BUILD_GNUABI_LIBS=OFF -DSLEEF_ENABLE_TESTER4=OFF -DSLEEF_ENABLE_TLFLOAT=OFF -DSLEEF_DISABLE_OPENMP=ON)
if [ "$CC" != gcc ]; then
    # SLEEF's cross build needs its generators ready.
    mkdir -p host/bin
    for tool in libm/mkrename libm/mkalias libm/mkdisp common/addSuffix; do
        $HOSTCC -O1 -o "host/bin/${tool#*/}" "$SRC/project/src/$tool.c"
    done
    options+=("-DNATIVE_BUILD_DIR=$PWD/host")
fi
cmake -S "$SRC/project" -B . "${options[@]}"
ninja -j "$JOBS" sleef
