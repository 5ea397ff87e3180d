millrace_tests(millrace::core)
millrace_vector_tests("each record is dealt*" partition_test.cpp)
# The sanitizers see the vector forms here.
set_source_files_properties(partition_test.cpp PROPERTIES COMPILE_OPTIONS -O2)
