// The nodes of a plan that are keyed operators. They have no watch: what follows them judges them.
#pragma once

#include "ledger.hpp"

namespace simulator {

/// For a `reduce` or a `match`, in any scope.
template <class Time>
mr::Stream<Bulky, Time> within_each_time(const Node& node, const mr::Stream<Bulky, Time>& first,
                                         const mr::Stream<Bulky, Time>& second);

/// For a `running`, `window`, `session` or `watermark`.
mr::Stream<Bulky> over_time(const Node& node, const mr::Stream<Bulky>& input);

}  // namespace simulator
