millrace_tests(millrace::millrace)
millrace_vector_tests("*")
