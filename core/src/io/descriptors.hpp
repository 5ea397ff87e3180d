// What sources and sinks need from the kernel.
#pragma once

#include <millrace/error.hpp>
#include <millrace/io/kernel_handles.hpp>

#include <string_view>

namespace millrace::detail {

/// A new eventfd that never blocks, and adding one to it, which a signal handler may do.
OpenFile make_event();
void raise_event(int event);

/// The descriptor that a path such as `/dev/fd/3` stands for, with `dash` for `-`; else -1. Opening
/// such a path anew fails for a socket, and loses the position in a file.
int named_descriptor(std::string_view path, int dash);

}  // namespace millrace::detail
