# How millrace's own targets are declared. Nothing here reaches a user's targets.

function(millrace_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion
    -Wno-sign-conversion -Wno-missing-field-initializers
    $<$<BOOL:${MILLRACE_WERROR}>:-Werror>)
endfunction()

# millrace_library(NAME [SETUP]): public headers are in include/, and everything else in src/. The
# sources that match SETUP run only when something starts, fails or is looked at. They are one unit,
# and are optimised less, for a quicker build.
function(millrace_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  if(MILLRACE_UNITY AND ARGC GREATER 1)
    set(setup ${sources})
    list(FILTER setup INCLUDE REGEX "/src/(${ARGV1})[^/]*$")
    list(REMOVE_ITEM sources ${setup})
    list(JOIN setup "\"\n#include \"" lines)
    set(unit ${CMAKE_CURRENT_BINARY_DIR}/setup.cpp)
    file(CONFIGURE OUTPUT ${unit} CONTENT "#include \"@lines@\"\n" @ONLY)
    set_source_files_properties(${unit} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
      COMPILE_OPTIONS $<$<CONFIG:Release,RelWithDebInfo>:-O1>)
    list(APPEND sources ${unit})
  endif()
  add_library(millrace_${name} ${sources})
  add_library(millrace::${name} ALIAS millrace_${name})
  set_target_properties(millrace_${name} PROPERTIES EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  # Most of a small source's time goes into its headers.
  set_target_properties(millrace_${name} PROPERTIES UNITY_BUILD ${MILLRACE_UNITY} UNITY_BUILD_BATCH_SIZE 36)
  # g++ takes each source of such a unit for a header, which must not have types of its own. And it
  # would spend the unit's allowance for inlining before it reaches the hot paths, and read fields
  # that were just written one by one as a vector, which stalls.
  target_compile_options(millrace_${name} PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage --param=inline-unit-growth=100 -fno-tree-slp-vectorize>)
  target_compile_features(millrace_${name} PUBLIC cxx_std_20)
  target_include_directories(millrace_${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
  target_link_libraries(millrace_${name} PRIVATE fmt::fmt)
  millrace_warnings(millrace_${name})
endfunction()

# millrace_program(NAME SOURCES...): an executable that uses the whole runtime.
function(millrace_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE millrace::millrace)
  millrace_warnings(${name})
endfunction()
