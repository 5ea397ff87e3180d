# The benchmark programs. `./dev bench` builds those that it needs, and runs them.
set(all_sources harness/harness.cpp harness/data.cpp harness/graph.cpp)
add_library(bench_harness OBJECT ${all_sources})
target_include_directories(bench_harness PUBLIC harness)
target_link_libraries(bench_harness PUBLIC millrace::core fmt::fmt)
millrace_warnings(bench_harness)

# Every source as one target, so that the linter reads the headers once. It is never built.
add_library(bench_sources OBJECT EXCLUDE_FROM_ALL ${all_sources})
target_link_libraries(bench_sources PRIVATE bench_harness)

# bench_program(NAME SOURCES files... [LIBRARIES targets...]) makes bench_NAME.
function(bench_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(bench_${name} ${arg_SOURCES})
  target_link_libraries(bench_${name} PRIVATE bench_harness ${arg_LIBRARIES})
  millrace_warnings(bench_${name})
  target_sources(bench_sources PRIVATE ${arg_SOURCES})
  target_link_libraries(bench_sources PRIVATE ${arg_LIBRARIES})
endfunction()

# A program for each of millrace's workloads, so that measuring one compiles one.
file(GLOB workloads CONFIGURE_DEPENDS millrace/*.cpp)
foreach(source IN LISTS workloads)
  get_filename_component(name ${source} NAME_WE)
  bench_program(millrace_${name}
    SOURCES ${source} LIBRARIES millrace::millrace millrace::allocations)
endforeach()

add_library(bench_queries OBJECT)
foreach(name events joins rows totals windows)
  target_sources(bench_queries PRIVATE ${PROJECT_SOURCE_DIR}/examples/nexmark/${name}.cpp)
endforeach()
target_include_directories(bench_queries PUBLIC ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(bench_queries PUBLIC millrace::millrace fmt::fmt)
millrace_warnings(bench_queries)
foreach(target bench_millrace_nexmark bench_sources)
  target_link_libraries(${target} PRIVATE bench_queries)
endforeach()

bench_program(floor
  SOURCES baselines/floor/graphs.cpp baselines/floor/links.cpp
    baselines/floor/numbers.cpp baselines/floor/words.cpp)
bench_program(single_thread SOURCES baselines/single_thread.cpp)
bench_program(socket SOURCES baselines/socket.cpp)

add_library(bench_concurrentqueue INTERFACE)
target_include_directories(bench_concurrentqueue SYSTEM
  INTERFACE ${MILLRACE_MOODYCAMEL_INCLUDE_DIR})
bench_program(moodycamel SOURCES baselines/moodycamel.cpp LIBRARIES bench_concurrentqueue)
# g++ 12 sees an overflow on a path through the queue that cannot be taken.
target_compile_options(bench_moodycamel PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overflow>)

find_package(TBB 2021 QUIET)
if(TBB_FOUND)
  bench_program(tbb SOURCES baselines/tbb.cpp LIBRARIES TBB::tbb)
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  bench_program(mpi SOURCES baselines/mpi.cpp LIBRARIES MPI::MPI_CXX)
endif()

millrace_program(bounded_memory extras/bounded_memory.cpp)
millrace_program(partition_kernel extras/partition_kernel.cpp)
millrace_program(kit_speed extras/kit_speed.cpp)
target_include_directories(kit_speed PRIVATE ${PROJECT_SOURCE_DIR}/examples)
millrace_program(checkpoint_cost extras/checkpoint_cost.cpp)
target_link_libraries(checkpoint_cost PRIVATE bench_queries)
