cp -r "$SRC/project/." .
autoreconf -fi
./configure
make -j "$JOBS"
