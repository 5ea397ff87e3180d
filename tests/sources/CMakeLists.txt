millrace_tests(millrace::millrace)

# The usual run covers only the best kernel that the processor has.
foreach(level portable avx2)
  add_test(NAME "sources:words are split alike by the ${level} kernel"
    COMMAND test_sources "words are split as a C++ stream splits them")
  set_tests_properties("sources:words are split alike by the ${level} kernel"
    PROPERTIES ENVIRONMENT MILLRACE_SIMD=${level})
endforeach()
