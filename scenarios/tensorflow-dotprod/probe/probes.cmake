# Adds the probes to TF Lite's own project. Only the files that hold the kernels are compiled for the target's CPU,
# so that the compiler cache serves the rest of the library to every target.
include_guard(GLOBAL)
foreach(probe model dot_kernel)
  add_executable(${probe} ${CMAKE_CURRENT_LIST_DIR}/${probe}.cc)
  set_target_properties(${probe} PROPERTIES CXX_STANDARD 17)
  target_link_libraries(${probe} tensorflow-lite)
endforeach()
set_source_files_properties(kernels/depthwise_conv.cc ${CMAKE_CURRENT_LIST_DIR}/dot_kernel.cc
  PROPERTIES COMPILE_OPTIONS -march=$ENV{LAB_MARCH})
