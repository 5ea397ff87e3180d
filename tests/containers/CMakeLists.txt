millrace_tests(millrace::core)
millrace_kernel_tests("records are dealt alike" "each record is dealt*")

# Only optimised code has a form for each instruction set.
set_source_files_properties(partition_test.cpp PROPERTIES COMPILE_OPTIONS -O2)
