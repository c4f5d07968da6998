# TF Lite downloads these whatever its options say. With this file, it links the image's libraries of the same names.
foreach(library googletest google_benchmark nsync re2)
  set(${library}_POPULATED ON)
endforeach()

# The tests look for flatc where a download would have been built.
find_package(FlatBuffers CONFIG REQUIRED)
list(APPEND CMAKE_MODULE_PATH ${FlatBuffers_DIR})
find_program(FLATC flatc REQUIRED)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/flatbuffers-flatc/bin)
file(CREATE_LINK ${FLATC} ${CMAKE_BINARY_DIR}/flatbuffers-flatc/bin/flatc SYMBOLIC)
add_custom_target(flatbuffers-flatc)

# Only the tests include ml_dtypes.
set(NEWER_EIGEN ${CMAKE_CURRENT_LIST_DIR}/newer-eigen.h)
cmake_language(DEFER CALL target_compile_options tensorflow-lite-test-base PUBLIC -include${NEWER_EIGEN})

# The tests call into this file, which 2.14.1 lists in no target.
cmake_language(DEFER CALL target_sources tensorflow-lite-test-base PRIVATE
  ${CMAKE_SOURCE_DIR}/tools/versioning/op_signature.cc)
