millrace_tests(millrace::numa)
if(CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize" OR CMAKE_CROSSCOMPILING)
  return()
endif()

set(later_hwloc ${CMAKE_CURRENT_BINARY_DIR}/later_hwloc)
file(WRITE ${later_hwloc}/hwloc.pc "Name: hwloc\nDescription: A stand-in\nVersion: 3.0.0\n")
add_test(NAME "numa:CMake says why it refuses hwloc 3"
  COMMAND ${CMAKE_COMMAND} --fresh -G ${CMAKE_GENERATOR} -S ${PROJECT_SOURCE_DIR} -B ${later_hwloc}/build
    -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DMILLRACE_BOOST_INCLUDE_DIR=${MILLRACE_BOOST_INCLUDE_DIR})
set_tests_properties("numa:CMake says why it refuses hwloc 3" PROPERTIES TIMEOUT 400
  ENVIRONMENT_MODIFICATION PKG_CONFIG_PATH=path_list_prepend:${later_hwloc}
  PASS_REGULAR_EXPRESSION "hwloc 3.0.0 is not supported")
