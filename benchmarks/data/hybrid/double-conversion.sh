cmake -S "$SRC/project" -B . -G Ninja -DCMAKE_BUILD_TYPE=RelWithDebInfo
ninja -j "$JOBS"
