# The fabric is compiled once more with ThreadSanitizer's calls at every access, and a model of the
# caches answers them in place of its library.
if(CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU"
    OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  return()
endif()

file(GLOB watched CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/shm/src/fabric/*.cpp
  ${PROJECT_SOURCE_DIR}/core/src/fabric/t*.cpp)
set_source_files_properties(${watched} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "-O1;-fsanitize=thread;--param=tsan-instrument-func-entry-exit=0;-U_FORTIFY_SOURCE;-include;${CMAKE_CURRENT_SOURCE_DIR}/pause.hpp")
set_source_files_properties(caches.cpp PROPERTIES COMPILE_OPTIONS -O2)

millrace_tests(millrace::core millrace::numa)
if(NOT CMAKE_EXPORT_COMPILE_COMMANDS) # The linter sees those sources in their libraries.
  target_sources(test_lines PRIVATE ${watched})
endif()
target_include_directories(test_lines PRIVATE ${PROJECT_SOURCE_DIR}/shm/src
  ${PROJECT_SOURCE_DIR}/core/src)
target_link_options(test_lines PRIVATE -Wl,--wrap=memcpy,--wrap=memmove,--wrap=syscall)
