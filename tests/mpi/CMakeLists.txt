# The tests give Open MPI's flags to mpirun.
find_program(MILLRACE_MPIRUN mpirun.openmpi)
if(NOT TARGET millrace::mpi OR NOT MILLRACE_MPIRUN)
  return()
endif()

millrace_program(mpi_checks ranks/main.cpp)
target_link_libraries(mpi_checks PRIVATE millrace::mpi)
target_include_directories(mpi_checks PRIVATE ..)
target_compile_options(mpi_checks PRIVATE -O0)

millrace_tests()
add_dependencies(test_mpi mpi_checks)
target_compile_definitions(test_mpi PRIVATE MPIRUN="${MILLRACE_MPIRUN}")
if(TARGET wordcount_mpi AND TARGET graph_mpi)
  add_dependencies(test_mpi wordcount wordcount_mpi graph graph_mpi)
  target_compile_definitions(test_mpi PRIVATE WITH_EXAMPLES)
endif()
