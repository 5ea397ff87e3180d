set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3.0 QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "MPI was not found, so millrace::mpi is not built")
  return()
endif()

millrace_library(mpi)
target_link_libraries(millrace_mpi PUBLIC millrace::millrace PRIVATE MPI::MPI_CXX)
# A program names nothing in this library, so the linker has to be told to keep it.
target_link_options(millrace_mpi INTERFACE
  LINKER:--undefined=millrace_mpi_linked $<$<BOOL:${BUILD_SHARED_LIBS}>:LINKER:--no-as-needed>)
