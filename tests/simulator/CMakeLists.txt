# The random dataflows are built twice only when the optimised program is asked for.
set(random_graphs random_graphs/plan.cpp random_graphs/graph.cpp random_graphs/keyed.cpp
  random_graphs/trial.cpp)

millrace_tests(millrace::core)
target_sources(test_simulator PRIVATE ${random_graphs})

add_executable(simulate EXCLUDE_FROM_ALL random_graphs/main.cpp ${random_graphs})
target_link_libraries(simulate PRIVATE millrace::core fmt::fmt)
millrace_warnings(simulate)

foreach(target IN ITEMS test_simulator simulate)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
endforeach()
