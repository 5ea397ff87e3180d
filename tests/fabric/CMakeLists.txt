millrace_tests(millrace::millrace)
target_include_directories(test_fabric PRIVATE ${PROJECT_SOURCE_DIR}/shm/src)
