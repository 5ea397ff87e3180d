millrace_tests(millrace::millrace)
target_include_directories(test_observe PRIVATE ${PROJECT_SOURCE_DIR}/shm/src)
target_compile_definitions(test_observe PRIVATE
  MILLRACE_TRACE_SUMMARY="${CMAKE_CURRENT_SOURCE_DIR}/trace_summary.py")
if(MILLRACE_CLI)
  add_dependencies(test_observe millrace)
  target_compile_definitions(test_observe PRIVATE MILLRACE_HAS_COMMAND)
endif()
