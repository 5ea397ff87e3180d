millrace_tests(millrace::millrace)
