# Projects to plant faults in. `build` and `test` are each project's own commands, which are the oracle, and
# `counts` matches once for each test that they ran. Faults go in the functions of `code`.
# `lose` switches one test off where WHEN holds: its text goes around `line` of `file`, or else at the end.
libcerf:
  source: {debian: libcerf=2.4-2}
  code: [lib/w_of_z.c, lib/err_fcts.c, lib/erfcx.c, lib/im_w_of_x.c]
  build: &cmake mkdir b && cd b && cmake .. && make
  test: &ctest cd b && ctest
  counts: &ctests ' Passed '
  lose: {file: test/CMakeLists.txt, line: 14, before: "if(NOT (test MATCHES daws AND WHEN))", after: endif()}
libdeflate:
  source: {debian: libdeflate=1.23-2}
  code: [lib/adler32.c, lib/crc32.c, lib/deflate_decompress.c, lib/zlib_compress.c, lib/utils.c]
  build: mkdir b && cd b && cmake -DLIBDEFLATE_BUILD_TESTS=ON .. && make
  packages: [zlib1g-dev]
  test: *ctest
  counts: *ctests
  lose: {file: programs/CMakeLists.txt, line: 103, before: "if(NOT (PROG MATCHES check AND WHEN))", after: endif()}
cjson:
  source: {debian: cjson=1.7.18-3.1+deb13u1}
  code: [cJSON.c]
  build: *cmake
  test: *ctest
  counts: *ctests
  lose:
    file: tests/CMakeLists.txt
    after: "if(WHEN)\n  set_tests_properties(parse_number PROPERTIES DISABLED ON)\nendif()"
libinih:
  source: {debian: libinih=59-1}
  code: [ini.c]
  build: &meson meson setup b && ninja -C b
  test: &meson-test meson test -C b
  counts: &meson-tests ' OK  '
  lose: {file: tests/meson.build, line: 24, before: "if not (name == 'single' and WHEN)", after: endif}
erfa:
  source: {debian: erfa=2.0.1-1}
  code: [src/a*.c, src/p*.c]
  build: *meson
  test: *meson-test
  counts: *meson-tests
  lose: {file: src/meson.build, line: 50, before: "if not (t.endswith('extra') and WHEN)", after: endif}
libb2:
  source: {debian: libb2=0.98.1-1.1}
  code: [src/blake2sp.c, src/blake2bp.c]
  build: &autotools autoreconf -i && ./configure && make
  test: make check
  counts: '(?m)^PASS: '
  lose:
    file: src/Makefile.am
    after: LOG_COMPILER = sh -c 'case $$0 in *2s-test) WHEN && exit 77;; esac; exec "$$0"'
libunibreak:
  source: {debian: libunibreak=6.1-3}
  code: [src/linebreak.c, src/wordbreak.c, src/graphemebreak.c]
  build: *autotools
  test: make check
  counts: ': Passed \d+ out of'
  lose: {file: src/Makefile.am, line: 124, before: "\tWHEN || \\"}
jsmn:
  source: {debian: jsmn=1.1.0-2}
  code: [jsmn.h]
  build: "true"
  test: make test
  counts: 'PASSED: '
  lose: {file: Makefile, line: 10, before: "\tWHEN || \\"}
crc32c:
  source: {pypi: crc32c=2.7.1}
  code: [src/crc32c/ext/_crc32c.c]
  build: &pip $PYTHON -m pip install --no-index --no-build-isolation --target site .
  pip: &pytest ["pip:target", "setuptools:target", "pytest:target"]
  test: &run-pytest PYTHONPATH=site $PYTHON -m pytest -v
  counts: &pytests ' PASSED'
  lose: {file: test/test_crc32c.py, after: "if WHEN:\n    del test_software_mode"}
markupsafe:
  source: {pypi: markupsafe=3.0.2}
  code: [src/markupsafe/_speedups.c]
  build: *pip
  pip: *pytest
  test: *run-pytest
  counts: *pytests
  lose: {file: tests/test_markupsafe.py, after: "if WHEN:\n    del test_adding"}
