// Linking millrace::mpi makes `execute` span the ranks of an MPI job. A program needs this header
// only to do something on one rank alone. See docs/mpi.md.
#pragma once

#include <cstddef>

/// For programs that are linked with millrace::mpi.
namespace millrace::mpi {

/// This process's rank, or 0 if no launcher started it. It starts MPI if need be, so call it on the
/// thread that calls `execute`.
std::size_t rank();

/// The number of ranks, or 1 if no launcher started the program.
std::size_t ranks();

}  // namespace millrace::mpi
