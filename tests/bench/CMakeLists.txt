find_package(Python3 3.10 QUIET COMPONENTS Interpreter)

function(suite_test name file)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/bench)
endfunction()

if(Python3_FOUND AND MILLRACE_CLI)
  suite_test("The benchmark suite measures and publishes" suite_test.py)
  suite_test("The benchmark suite sweeps a made-up machine" sweep_test.py)
endif()
