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
  millrace_cases("")
endfunction()

# millrace_cases(LEVEL [CASES]): registers the current folder's cases, under a MILLRACE_SIMD level.
function(millrace_cases level)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  # Cases that run side by side share CPUs on purpose.
  set(properties TIMEOUT 400 SKIP_REGULAR_EXPRESSION SKIPPED: ENVIRONMENT MILLRACE_SHARE_CPUS=1)
  set(prefix "${folder}:")
  if(level)
    list(APPEND properties ENVIRONMENT_MODIFICATION MILLRACE_SIMD=set:${level})
    set(prefix "${folder}-${level}:")
  endif()
  catch_discover_tests(test_${folder} TEST_PREFIX ${prefix} TEST_SPEC ${ARGN}
    EXTRA_ARGS --name ${prefix} PROPERTIES ${properties})
endfunction()

# millrace_vector_tests(CASES SOURCES...): only optimised code has a form for each instruction set,
# and the usual run covers only the best that the processor has. So this optimises the sources, or
# else the whole folder, and runs these cases again with each lesser one.
function(millrace_vector_tests cases)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  if(ARGN)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
  else()
    target_compile_options(test_${folder} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
  endif()
  if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    millrace_cases(portable "${cases}")
    millrace_cases(avx2 "${cases}")
  endif()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
# The code that these are about belongs to one thread. The streams' tests run a checkpoint's other one.
if(CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize=thread")
  list(FILTER suites EXCLUDE REGEX "/(checkpoints|containers|keyed|kit|queries|simulator)/CMakeLists.txt$")
endif()
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
