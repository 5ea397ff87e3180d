find_package(CLI11 REQUIRED)

# Boost.JSON from its headers, compiled once for the command and its tests.
add_library(cli_json OBJECT json/library.cpp)
target_compile_features(cli_json PUBLIC cxx_std_20)
target_compile_options(cli_json PRIVATE -O1)
target_include_directories(cli_json SYSTEM PUBLIC ${MILLRACE_BOOST_INCLUDE_DIR})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/json/library.cpp)

# cli_part(NAME PATTERN LEVEL): takes the sources that match out of the command's, and compiles them
# as one unit at that level of optimisation, whatever the build type.
function(cli_part name pattern level)
  set(own ${sources})
  list(FILTER own INCLUDE REGEX "/numa_bench/(${pattern})\\.cpp$")
  list(REMOVE_ITEM sources ${own})
  set(sources ${sources} PARENT_SCOPE)
  add_library(${name} OBJECT ${own})
  target_link_libraries(${name} PUBLIC millrace::millrace fmt::fmt)
  target_include_directories(${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${name} PRIVATE MILLRACE_CLI_VERSION="${PROJECT_VERSION}")
  target_compile_options(${name} PRIVATE ${level})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${MILLRACE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  millrace_warnings(${name})
endfunction()

# What these loops measure must not depend on the build type. The tests link the first part.
cli_part(cli_numa_basics "sampling|measure/(kernels|noise)" -O2)
cli_part(cli_numa_loops "measure/(buffers|caches|cores|nodes)" -O2)
# These run once, and take longer to optimise than to run.
cli_part(cli_numa_plans "[a-z_]+|measure/(bench|host|machine)" -Og)
cli_part(cli_numa_reports "report/[a-z_]+" -Og)

millrace_program(millrace ${sources})
target_link_libraries(millrace PRIVATE cli_json CLI11::CLI11 fmt::fmt
  cli_numa_basics cli_numa_loops cli_numa_plans cli_numa_reports)
target_include_directories(millrace PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(millrace PRIVATE MILLRACE_CLI_VERSION="${PROJECT_VERSION}")
# CLI11 takes far longer to optimise than it will ever run.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
