find_package(Catch2 REQUIRED)
include(Catch)

add_library(test_main OBJECT support/main.cpp)
target_compile_features(test_main PUBLIC cxx_std_20)
target_compile_options(test_main PRIVATE -O0)
target_include_directories(test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_main PUBLIC Catch2::Catch2)

# millrace_tests(LIBRARIES...): the sources of the current folder become test_<folder>.
# Every case runs in a process of its own, and the time-out is its deadline.
function(millrace_tests)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${folder} ${sources})
  target_link_libraries(test_${folder} PRIVATE test_main fmt::fmt ${ARGN})
  millrace_warnings(test_${folder})
  # Tests spend their time in the compiler, not in their own code.
  target_compile_options(test_${folder} PRIVATE -O0)
  set_target_properties(test_${folder} PROPERTIES
    UNITY_BUILD ${MILLRACE_UNITY_TESTS} UNITY_BUILD_BATCH_SIZE 0)
  # Cases that run side by side share CPUs on purpose.
  catch_discover_tests(test_${folder} TEST_PREFIX "${folder}:"
    PROPERTIES TIMEOUT 400 ENVIRONMENT MILLRACE_SHARE_CPUS=1)
endfunction()

# millrace_kernel_tests(NAME CASES): the usual run covers only the best kernel that the processor
# has, so this runs these cases of the current folder again with each lesser one.
function(millrace_kernel_tests name cases)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  foreach(level portable avx2)
    set(test "${folder}:${name} by the ${level} kernel")
    add_test(NAME "${test}" COMMAND test_${folder} "${cases}")
    set_tests_properties("${test}" PROPERTIES ENVIRONMENT MILLRACE_SIMD=${level})
  endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
