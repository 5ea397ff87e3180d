# One program is built with flags that users have, against the library as it was built without them.
if(CMAKE_BUILD_TYPE STREQUAL "Debug" OR CMAKE_CROSSCOMPILING)
  add_executable(flags_program EXCLUDE_FROM_ALL program.cpp) # For the linter.
  target_link_libraries(flags_program PRIVATE millrace::millrace)
  return()
endif()

function(program_with name)
  millrace_program(flags_${name} program.cpp)
  target_compile_options(flags_${name} PRIVATE ${ARGN})
  target_link_options(flags_${name} PRIVATE ${ARGN})
  add_test(NAME "flags:a program with ${name} works with the ordinary library"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:flags_${name}>)
  set_tests_properties("flags:a program with ${name} works with the ordinary library" PROPERTIES
    TIMEOUT 400 ENVIRONMENT MILLRACE_SHARE_CPUS=1)
endfunction()

program_with(asan -O0 -fsanitize=address)
program_with(ubsan -O0 -fsanitize=undefined -fno-sanitize-recover=all)
program_with(assertions -O0 -D_GLIBCXX_ASSERTIONS)
program_with(native -O2 -march=native -ffast-math -Wno-uninitialized -Wno-maybe-uninitialized)

# compiler_says(NAME SOURCE PATTERN ARGUMENTS...): the headers are system headers, as once installed.
function(compiler_says name source pattern)
  set(folders
    "$<FILTER:$<TARGET_PROPERTY:flags_asan,INCLUDE_DIRECTORIES>,EXCLUDE,^/usr/include$>")
  add_test(NAME "flags:${name}"
    COMMAND sh -c "\"$@\" 2>&1 | grep -E 'error:|warning:|undefined' && echo end" sh
      ${CMAKE_CXX_COMPILER} -std=c++20 -x c++ "-isystem$<JOIN:${folders},;-isystem>"
      ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${ARGN}
    COMMAND_EXPAND_LISTS)
  set_tests_properties("flags:${name}" PROPERTIES PASS_REGULAR_EXPRESSION "${pattern}")
endfunction()

set(warned "[^\n]*warning: [^\n]*Dangles[^\n]*holds a std::string_view[^\n]*\n")
string(REPEAT "${warned}" 5 five)
compiler_says("each record or key that holds a view gets a warning and no error" views.cpp.in
  "^${five}end" -Werror -fsyntax-only)
compiler_says("a program with the debug containers does not link" debug.cpp.in
  "millrace_must_be_built_with_GLIBCXX_DEBUG_too" -D_GLIBCXX_DEBUG -x none
  $<TARGET_FILE:millrace::core> -o /dev/null)
