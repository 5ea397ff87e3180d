millrace_tests(millrace::millrace)
millrace_kernel_tests("words are split alike" "words are split as a C++ stream splits them")
