millrace_tests(millrace::millrace)
target_include_directories(test_capture PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
target_compile_definitions(test_capture PRIVATE CAPTURE_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
