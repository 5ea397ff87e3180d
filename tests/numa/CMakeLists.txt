millrace_tests(millrace::numa)
