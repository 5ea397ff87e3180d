# Not for ctest: `./dev test-numa` runs it inside machines that have several nodes.
if(MILLRACE_CLI)
  millrace_program(numa_guest placement.cpp)
  target_link_libraries(numa_guest PRIVATE test_main fmt::fmt)
  target_compile_options(numa_guest PRIVATE -O0)
endif()
