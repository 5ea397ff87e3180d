# Sanitizers have an allocator of their own.
if(NOT CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize")
  millrace_tests(millrace::millrace millrace::allocations)
  target_include_directories(test_allocations PRIVATE ${PROJECT_SOURCE_DIR}/examples)
endif()
