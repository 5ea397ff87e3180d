millrace_tests(millrace::millrace)
millrace_vector_tests("[operators]" operators_test.cpp)
