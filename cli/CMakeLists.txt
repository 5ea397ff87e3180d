find_package(CLI11 REQUIRED)

# Boost.JSON from its headers, compiled once for the command and its tests.
add_library(cli_json OBJECT json/library.cpp)
target_compile_features(cli_json PUBLIC cxx_std_20)
target_compile_options(cli_json PRIVATE -O1)
target_include_directories(cli_json SYSTEM PUBLIC ${MILLRACE_BOOST_INCLUDE_DIR})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/json/library.cpp)
add_executable(millrace ${sources})
millrace_warnings(millrace)
target_link_libraries(millrace PRIVATE millrace::numa $<TARGET_NAME_IF_EXISTS:millrace::millrace>)
target_link_libraries(millrace PRIVATE cli_json CLI11::CLI11 fmt::fmt)
target_include_directories(millrace PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(millrace PRIVATE MILLRACE_CLI_VERSION="${PROJECT_VERSION}")
# CLI11 takes far longer to optimise than it will ever run.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
