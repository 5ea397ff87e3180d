find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
if(Python3_FOUND AND MILLRACE_CLI)
  add_test(NAME "The benchmark suite measures and publishes"
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/suite_test.py)
  set_tests_properties("The benchmark suite measures and publishes"
    PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/bench)
endif()
