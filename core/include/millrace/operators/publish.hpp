// The way from a dataflow to other programs. Named streams are in <millrace/shm/streams.hpp>, which
// <millrace/millrace.hpp> includes; this only declares the methods.
#pragma once

#include <millrace/operators/stream_base.hpp>

namespace millrace {

struct PublishOptions;
struct SubscribeOptions;

namespace detail {

template <class T, class Time>
struct NamedStreams;

template <class T, class Time>
class PublishOperators {
 public:
  /// Offers the records and their frontier to other programs, as the stream called `name`. Each
  /// worker writes its own lane, and slow subscribers hold the dataflow back. Subscribers see a
  /// dataflow that fails or is cancelled as a publisher that died.
  ///
  /// If it is the stream's only reader, the input or operator before it builds its batches in the
  /// lane. Batches that exist already, as after an exchange, are copied there once.
  void publish(std::string_view name, Where where = Where::current()) const {
    NamedStreams<T, Time>::publish(self(this), name, {}, where);
  }
  /// The same, with options.
  void publish(std::string_view name, const PublishOptions& options,
               Where where = Where::current()) const {
    NamedStreams<T, Time>::publish(self(this), name, options, where);
  }
};

}  // namespace detail
}  // namespace millrace
