# Sanitizers have an allocator of their own.
if(NOT CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize")
  millrace_tests(millrace::millrace millrace::allocations)
endif()
