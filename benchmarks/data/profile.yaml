description: Five changes to each of four libraries, timed natively and counted under emulation.
sources:
  xxhash: {debian: xxhash}
  lz4: {debian: lz4}
  zlib: {debian: zlib}
  kissfft: {debian: kissfft}
  drive: {path: profile}
targets: [x86_64, x86_64/v3]
matrix: {CHANGE: [none, O0, Os, O3-v3, no-inline, code]}
build: |
  case $CHANGE in
    O0 | Os) flags=-$CHANGE ;;
    O3-v3) flags='-O3 -march=x86-64-v3' ;;
    no-inline) flags='-O2 -fno-inline' ;;
    # Each library's own switch to other code.
    code) flags='-O2 -DXXH_VECTOR=0 -DLZ4_FAST_DEC_LOOP=0 -DFASTEST -Dkiss_fft_scalar=double' ;;
    *) flags=-O2 ;;
  esac
  link() { $CC $flags -D$1 -I$SRC/$2 $SRC/drive/drive.c "${@:3}" -lm -o $1; }
  link xxhash xxhash $SRC/xxhash/xxhash.c
  link lz4 lz4/lib $SRC/lz4/lib/lz4.c
  link zlib zlib $SRC/zlib/{adler32,compress,crc32,deflate,inffast,inflate,inftrees,trees,uncompr,zutil}.c
  link kissfft kissfft $SRC/kissfft/kiss_fft.c
  cat $SRC/{zlib,lz4/lib}/*.[ch] > text
checks:
  - name: work
    matrix: {LIBRARY: [xxhash, lz4, zlib, kissfft]}
    timing: {run: ./$LIBRARY text, against: {CHANGE: none}}
