// What `Stream::publish` and `Scope::subscribe` forward to.
#pragma once

#include <millrace/operators/scope.hpp>
#include <millrace/shm/streams/raw.hpp>

namespace millrace::detail {

void add_publisher(const StreamRef& input, std::string_view name, const Schema& schema,
                   const PublishOptions& options, Where where);
/// The same with checkpoints, for records that are all on worker 0.
void add_saved_publisher(const StreamRef& input, std::string_view name, const Schema& schema,
                         const PublishOptions& options, Where where);
StreamRef add_subscriber(const ScopeCore& scope, std::string_view name, RecordType type,
                         std::string_view type_name, const SubscribeOptions& options, Where where);

template <class T, class Time>
struct NamedStreams {
  static_assert(PortableRecord<T>,
                "a named stream carries numbers, strings, vectors and plain structs of these");
  static_assert(std::same_as<Time, Epoch>, "a named stream's time is Epoch");

  static void publish(const Stream<T, Time>& stream, std::string_view name,
                      const PublishOptions& options, Where where) {
    if (is_saved(Access::core(stream)->scope)) {
      return add_saved_publisher(Access::core(stream.gather(0, where)), name, schema_of<T>(),
                                 options, where);
    }
    add_publisher(Access::core(stream), name, schema_of<T>(), options, where);
  }

  static Stream<T, Time> subscribe(const ScopeCore& scope, std::string_view name,
                                   const SubscribeOptions& options, Where where) {
    return Access::make<Stream<T, Time>>(
        add_subscriber(scope, name, record_type<T>(), type_name<T>(), options, where));
  }
};

}  // namespace millrace::detail
