if(MILLRACE_EXAMPLES)
  millrace_tests(millrace::millrace)
  target_compile_definitions(test_docs PRIVATE MILLRACE_SOURCE="${PROJECT_SOURCE_DIR}")
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    add_test(NAME "docs: likely mistakes are refused with advice" COMMAND ${CMAKE_COMMAND}
      -DCOMPILER=${CMAKE_CXX_COMPILER} -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/mistakes.cpp.in
      "-DINCLUDES=$<TARGET_PROPERTY:test_docs,INCLUDE_DIRECTORIES>"
      -P ${CMAKE_CURRENT_SOURCE_DIR}/check_mistakes.cmake)
  endif()
endif()
