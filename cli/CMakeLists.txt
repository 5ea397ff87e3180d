find_package(CLI11 REQUIRED)

# Boost.JSON from its headers, compiled once for the command and its tests.
add_library(cli_json OBJECT json/library.cpp)
target_compile_features(cli_json PUBLIC cxx_std_20)
target_compile_options(cli_json PRIVATE -O1)
target_include_directories(cli_json SYSTEM PUBLIC ${MILLRACE_BOOST_INCLUDE_DIR})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/json/library.cpp)
millrace_program(millrace ${sources})
target_link_libraries(millrace PRIVATE cli_json CLI11::CLI11 fmt::fmt)
target_include_directories(millrace PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(millrace PRIVATE MILLRACE_CLI_VERSION="${PROJECT_VERSION}")
# What these loops measure must not depend on the build type.
set_source_files_properties(numa_bench/kernels.cpp numa_bench/cores.cpp
  PROPERTIES COMPILE_OPTIONS -O2)
# CLI11 takes far longer to optimise than it will ever run.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
