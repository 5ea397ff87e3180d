// The way from a dataflow to other programs. Named streams are in <millrace/shm/streams.hpp>, which
// <millrace/millrace.hpp> includes; this only declares what the methods forward to.
#pragma once

#include <millrace/operators/stream_base.hpp>

namespace millrace {

struct PublishOptions;
struct SubscribeOptions;

namespace detail {

template <class T, class Time>
struct NamedStreams;

}  // namespace detail
}  // namespace millrace
