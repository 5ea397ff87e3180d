# The checker has one thread and runs none of the libraries' code: sanitizers would only slow it.
if(CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize")
  return()
endif()

millrace_tests(millrace::core)
target_include_directories(test_model PRIVATE ${PROJECT_SOURCE_DIR}/shm/src
  ${PROJECT_SOURCE_DIR}/core/src)
set_source_files_properties(checker.cpp PROPERTIES COMPILE_OPTIONS -O2)
