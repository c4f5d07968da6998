# The compilers come from $CC, $CXX and $FC, so that a scenario can choose others.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR @ARCH@)
set(CMAKE_LIBRARY_ARCHITECTURE @TRIPLET@)
# Foreign programs just start, but try_run and add_test refuse to run them without an emulator.
set(CMAKE_CROSSCOMPILING_EMULATOR /usr/bin/env)
