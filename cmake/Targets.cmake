# How millrace's own targets are declared. Nothing here reaches a user's targets.

function(millrace_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion
    -Wno-sign-conversion -Wno-missing-field-initializers
    $<$<BOOL:${MILLRACE_WERROR}>:-Werror>)
endfunction()

# A library folder: public headers in include/, everything else in src/.
function(millrace_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  add_library(millrace_${name} ${sources})
  add_library(millrace::${name} ALIAS millrace_${name})
  set_target_properties(millrace_${name} PROPERTIES EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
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
