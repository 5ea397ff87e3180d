millrace_tests(millrace::millrace)
target_include_directories(test_streams PRIVATE ${PROJECT_SOURCE_DIR}/shm/src)
