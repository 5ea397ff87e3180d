if(NOT MILLRACE_EXAMPLES OR NOT MILLRACE_CLI)
  return()
endif()

set(release 3eb237c)
set(programs ${CMAKE_CURRENT_BINARY_DIR}/${release})
file(MAKE_DIRECTORY ${programs})
add_custom_command(OUTPUT ${programs}/millrace
  COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:millrace> ${programs}/millrace)
add_custom_target(release_programs ALL DEPENDS ${programs}/millrace)
add_dependencies(release_programs millrace)

# release_program(PATH LIBRARIES...): PATH.cpp, or the folder PATH as one unit. It has none of the
# project's warning flags, since a warning in it could never be mended.
function(release_program path)
  get_filename_component(name ${path} NAME)
  file(GLOB sources ${release}/${path}.cpp ${release}/${path}/*.cpp)
  add_executable(release_${name} ${sources})
  target_link_libraries(release_${name} PRIVATE ${ARGN})
  target_compile_options(release_${name} PRIVATE -O0)
  set_target_properties(release_${name} PROPERTIES OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${programs} UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
    EXPORT_COMPILE_COMMANDS OFF) # This keeps it from clang-tidy.
  add_dependencies(release_programs release_${name})
endfunction()

foreach(name hello fabric_ring tasklets wordcount graph nexmark pipeline_aggregate pipeline_print)
  release_program(examples/${name} millrace::millrace)
endforeach()
release_program(manual millrace::millrace)
# Between them, the programs name every target of the release.
release_program(examples/columnar millrace::millrace millrace::allocations)
release_program(examples/pipeline_parse millrace::shm millrace::numa millrace::core)
add_executable(release_headers ${release}.headers.cpp)
target_link_libraries(release_headers PRIVATE millrace::millrace millrace::allocations)
set_target_properties(release_headers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
if(TARGET millrace::mpi)
  add_executable(release_wordcount_mpi $<TARGET_OBJECTS:release_wordcount>)
  target_link_libraries(release_wordcount_mpi PRIVATE millrace::mpi)
  set_target_properties(release_wordcount_mpi PROPERTIES LINKER_LANGUAGE CXX
    OUTPUT_NAME wordcount_mpi RUNTIME_OUTPUT_DIRECTORY ${programs})
  add_dependencies(release_programs release_wordcount_mpi)
endif()

file(GLOB cases ${release}/cases/*.sh)
foreach(case IN LISTS cases)
  get_filename_component(name ${case} NAME_WE)
  add_test(NAME "release:${name} prints what it did in ${release}"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_case.sh ${programs} ${case})
endforeach()
add_test(NAME "release:the files of ${release} are unchanged"
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_frozen.sh ${CMAKE_CURRENT_SOURCE_DIR}/${release})
if(MILLRACE_INSTALL)
  add_test(NAME "release:a request for version 0.1 finds every later one"
    COMMAND ${CMAKE_COMMAND} -DFILE=${PROJECT_BINARY_DIR}/millrace-config-version.cmake
      -DVERSION=${PROJECT_VERSION} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_version.cmake)
endif()
