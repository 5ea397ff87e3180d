#include <millrace/state/per_time.hpp>

template class millrace::detail::PerTimeCore<millrace::Epoch>;
