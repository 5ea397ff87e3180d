// An allocator for operator state that comes and goes.
#pragma once

#include <millrace/support/arena.hpp>

namespace millrace {

/// A standard allocator on the calling worker's own reserve, for containers that stay on its
/// thread. Requests of up to 64 KiB never reach malloc, and their memory is kept for reuse until
/// the worker ends; larger ones go to the heap.
template <class T>
using WorkerAllocator = detail::ArenaAllocator<T>;

}  // namespace millrace
