// Threads that wait on a worker's behalf. There are two kinds, since no one system call waits both
// for a descriptor and for a futex: `kit::DescriptorWatch`, and the watcher of a named stream.
#pragma once

#include <functional>
#include <thread>

namespace millrace::detail {

/// Starts a thread that never takes a signal which is meant for the program. Throws `Error` if it
/// cannot. `name` has at most 15 characters.
std::thread start_helper_thread(const char* name, std::function<void()> body);

}  // namespace millrace::detail
