millrace_tests(millrace::core)
