# These run again with a stand-in for a kernel whose pages have 64 KiB, as on many Arm servers.
millrace_tests(millrace::millrace)
if(CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize" OR CMAKE_CROSSCOMPILING)
  return() # The sanitizers must be loaded first, and have a page size of their own.
endif()

add_library(large_pages MODULE stand_in/large_pages.cpp)
target_compile_features(large_pages PRIVATE cxx_std_20)
millrace_warnings(large_pages)
add_dependencies(test_pages large_pages)
catch_discover_tests(test_pages TEST_PREFIX "pages-64k:" PROPERTIES TIMEOUT 400
  ENVIRONMENT MILLRACE_SHARE_CPUS=1 ENVIRONMENT_MODIFICATION LD_PRELOAD=set:$<TARGET_FILE:large_pages>)
