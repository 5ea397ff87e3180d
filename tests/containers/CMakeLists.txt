millrace_tests(millrace::core)

# Only optimised code has a form for each instruction set, and the usual run covers only the best.
set_source_files_properties(partition_test.cpp PROPERTIES COMPILE_OPTIONS -O2)
foreach(level portable avx2)
  add_test(NAME "containers:records are dealt alike by the ${level} kernel"
    COMMAND test_containers "each record is dealt*")
  set_tests_properties("containers:records are dealt alike by the ${level} kernel"
    PROPERTIES ENVIRONMENT MILLRACE_SIMD=${level})
endforeach()
