# A user's project. `./dev test-package` copies it out of the checkout and builds it.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(MILLRACE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(millrace GIT_REPOSITORY ${MILLRACE_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(millrace)

  get_directory_property(folders DIRECTORY ${millrace_SOURCE_DIR} SUBDIRECTORIES)
  list(FILTER folders INCLUDE REGEX "/(tests|examples|bench|cli)$")
  if(folders OR CMAKE_BUILD_TYPE OR DEFINED Catch2_DIR OR DEFINED CLI11_DIR)
    message(FATAL_ERROR "millrace brought in what nobody asked for: ${folders}")
  endif()
else()
  find_package(millrace 0.1 REQUIRED COMPONENTS core numa shm allocations mpi)
endif()

add_library(words OBJECT words.cpp)
target_link_libraries(words PUBLIC millrace::millrace)
add_executable(count)
target_link_libraries(count PRIVATE words)
add_executable(count_mpi)
target_link_libraries(count_mpi PRIVATE words millrace::mpi)
