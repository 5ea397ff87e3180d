#include <millrace/state/time_queue.hpp>

template class millrace::detail::TimeQueue<millrace::Epoch>;
