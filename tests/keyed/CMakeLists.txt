millrace_tests(millrace::millrace)
millrace_vector_tests("*")

# The compiler must refuse this file, and give each of its reasons.
if(MILLRACE_EXAMPLES)
  set(folders "$<TARGET_PROPERTY:test_keyed,INCLUDE_DIRECTORIES>")
  add_test(NAME "keyed: operators that need a total order say so when compiled"
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only "-I$<JOIN:${folders},;-I>"
      ${CMAKE_CURRENT_SOURCE_DIR}/refused/partial_order.cpp
    COMMAND_EXPAND_LISTS)
  set_tests_properties("keyed: operators that need a total order say so when compiled" PROPERTIES
    PASS_REGULAR_EXPRESSION
      "running.. needs totally.*state_machine needs totally.*windows need times.*watermark needs")
endif()
