// Streams: the edges of a dataflow, and through their methods its operators. Each method forwards
// to a function, so an operator needs no place here: see `apply`.
#pragma once

#include <millrace/operators/capture.hpp>
#include <millrace/operators/exchange.hpp>
#include <millrace/operators/generic.hpp>
#include <millrace/operators/iterate.hpp>
#include <millrace/operators/keyed.hpp>
#include <millrace/operators/processing_time.hpp>
#include <millrace/operators/publish.hpp>
#include <millrace/operators/routing.hpp>
#include <millrace/operators/sinks.hpp>
#include <millrace/operators/split.hpp>
#include <millrace/operators/stateless.hpp>
#include <millrace/operators/watermark.hpp>

namespace millrace {

/// Records of type `T` at times of type `Time`, spread over the workers. It is a handle for
/// building a graph, valid only while that is built. It may have any number of readers.
template <Record T, Timestamp Time>
class Stream {
 public:
  /// The type of its records.
  using record_type = T;
  /// The type of its times.
  using time_type = Time;

  /// The scope that it is in.
  [[nodiscard]] Scope<Time> scope() const {
    return detail::Access::make<Scope<Time>>(core_->scope);
  }

  /// The records of both streams.
  Stream concat(const Stream& other, detail::Where where = detail::Where::current()) const {
    const std::array inputs{core_, other.core_};
    return Stream(
        detail::concatenate(core_->scope, inputs, {"Concat", where}, detail::type_name<T>()));
  }

  /// Has `probe` watch this stream, and returns the stream.
  Stream probe(const Probe<Time>& probe) const {
    detail::add_probe(*core_, probe.state());
    return *this;
  }

  /// Takes the stream out to `outer`, the scope around its own. Leaving a nested scope drops the
  /// inner part of each time.
  template <Timestamp Outer>
  Stream<T, Outer> leave(const Scope<Outer>& outer,
                         detail::Where where = detail::Where::current()) const {
    std::unique_ptr<detail::TimeMap> map;
    if constexpr (!std::same_as<Outer, Time>) {
      static_assert(
          requires(Time time) { requires std::same_as<decltype(time.outer), Outer>; },
          "a stream leaves one scope at a time");
      map = std::make_unique<detail::Leave<Time>>();
    }
    return detail::Access::make<Stream<T, Outer>>(
        detail::cross_scope(core_, detail::Access::core(outer), false, std::move(map), where));
  }

  /// Returns `function(stream, args...)`, so that an operator of your own goes in a chain.
  template <class F, class... Args>
    requires std::invocable<F, const Stream&, Args...>
  decltype(auto) apply(F&& function, Args&&... args) const {
    return std::forward<F>(function)(*this, std::forward<Args>(args)...);
  }

  // Record by record.

  /// Replaces each record by `function(record)`. A view in the result is copied, so a function that
  /// returns `std::string_view` makes a stream of `std::string`. The result is a `Stream`.
  template <class F>
  auto map(F function, detail::Where where = detail::Where::current()) const {
    return detail::add_map(*this, std::move(function), where);
  }

  /// Keeps the records for which `predicate(record)` is true.
  template <class F>
  Stream filter(F predicate, detail::Where where = detail::Where::current()) const {
    return detail::add_filter(*this, std::move(predicate), where);
  }

  /// Calls `function(record, Emitter<U>&)`, which gives any number of records. All that one call
  /// gives is sent at once, whatever the memory budget; for a long expansion, return a range.
  template <Record U, class F>
  Stream<U, Time> flat_map(F function, detail::Where where = detail::Where::current()) const {
    return detail::add_flat_map<U>(*this, std::move(function), where);
  }

  /// Replaces each record by the items of the range `function(record)`. The range may be lazy and
  /// of any length: it is paused whenever the output is out of credit.
  template <class F>
  auto flat_map(F function, detail::Where where = detail::Where::current()) const {
    return detail::add_expansion(*this, std::move(function), where);
  }

  /// Calls `function(record)` or `function(time, record)` for each record, and passes all on.
  template <class F>
  Stream inspect(F function, detail::Where where = detail::Where::current()) const {
    return detail::add_inspector(*this, std::move(function), where);
  }

  /// Calls `function(time, records)` for each batch, and passes all on. `records` is a range of
  /// views, and a `std::span` for trivially copyable records.
  template <class F>
  Stream inspect_batch(F function, detail::Where where = detail::Where::current()) const {
    return detail::add_batch_inspector(*this, std::move(function), where);
  }

  // Between workers.

  /// Sends each record to worker `route(record) % peers`. Records from one worker to another keep
  /// their order.
  template <class F>
  Stream exchange(F route, detail::Where where = detail::Where::current()) const {
    return detail::add_exchange(*this, std::move(route), where);
  }

  /// Sends records with equal `key(record)` to the same worker, by its `hash`.
  template <class F>
  Stream exchange_by(F key, detail::Where where = detail::Where::current()) const {
    return exchange(detail::HashOfKey<T, F>{std::move(key)}, where);
  }

  /// Sends all records to one worker, without copying them.
  Stream gather(std::size_t worker = 0, detail::Where where = detail::Where::current()) const {
    return detail::add_gather(*this, worker, where);
  }

  /// Sends all records to every worker. They read the same buffers.
  Stream broadcast(detail::Where where = detail::Where::current()) const {
    return detail::add_batch_exchange(*this, {"Broadcast", where}, detail::make_broadcaster);
  }

  /// Sends each whole batch to whichever worker has room for it, this one and the nearest first, so
  /// that faster workers get more. It is for uneven work that needs no key.
  Stream balance(detail::Where where = detail::Where::current()) const {
    return detail::add_batch_exchange(*this, {"Balance", where}, detail::make_balancer);
  }

  /// Calls `choose(record, to)`, which calls `to(worker)` for each worker that is to get the
  /// record: one, several or none. Records from one worker to another keep their order.
  template <class F>
  Stream route(F choose, detail::Where where = detail::Where::current()) const {
    return route(
        std::move(choose), [](BufferSource& buffers) { return BatchBuilder<T>(buffers); }, where);
  }

  /// The same through a `ContainerBuilder` for each worker, from `make(BufferSource&)`. The result
  /// is the stream of their containers or, if those are batches, of the records in them.
  template <class F, std::invocable<BufferSource&> Make>
  auto route(F choose, Make make, detail::Where where = detail::Where::current()) const {
    return detail::add_route(*this, std::move(choose), std::move(make), where);
  }

  /// Passes this worker's records through one `ContainerBuilder`, from `make(BufferSource&)`.
  template <std::invocable<BufferSource&> Make>
  auto pack(Make make, detail::Where where = detail::Where::current()) const {
    return detail::add_pack(*this, std::move(make), where);
  }

  // Splits and loops.

  /// From 1 to 4,096 streams. Each record goes to number `choose(record)`, on its own worker; a
  /// number that names no part is an error. A part whose readers are slow holds up all.
  template <class F>
  std::vector<Stream> partition(std::size_t parts, F choose,
                                detail::Where where = detail::Where::current()) const {
    return detail::add_partition(*this, parts, std::move(choose), where);
  }

  /// The records for which `predicate(record)` is true, and the others.
  template <class F>
  std::pair<Stream, Stream> branch(F predicate,
                                   detail::Where where = detail::Where::current()) const {
    return detail::add_branch(*this, std::move(predicate), where);
  }

  /// The records at times for which `predicate(time)` is true, and the others. Nothing is copied.
  template <std::predicate<const Time&> F>
  std::pair<Stream, Stream> branch_when(F predicate,
                                        detail::Where where = detail::Where::current()) const {
    return detail::add_branch_when(*this, std::move(predicate), where);
  }

  /// Moves records to the time `later(time)` or `later(time, record)`; one before their own is an
  /// error. They are sent at once, and it is their new time that has to complete.
  template <class F>
  Stream delay(F later, detail::Where where = detail::Where::current()) const {
    return detail::add_delay(*this, std::move(later), where);
  }

  /// Sends records round a loop until none is left. `body` is called once, with the stream of this
  /// stream's records in round 0 and of those that went round in later ones. It returns either
  ///
  /// - a stream of `T`, whose records both go round again and leave the loop, or
  /// - a pair of streams, as from `branch`: the first goes round again, and the second leaves.
  ///
  /// The result is what left, at its outer time. A record is dropped after 2^32 rounds.
  template <class Body>
  auto iterate(Body&& body, detail::Where where = detail::Where::current()) const {
    return detail::add_loop(*this, body, where);
  }

  /// The fixed point of `step`: at each time, this stream's records and all that `step` makes of
  /// them, again and again, each once. `step` maps a stream of `T` to one, as `iterate`'s body
  /// does, and sees each distinct record once. What was seen at a time is freed when that is
  /// complete.
  template <class Step>
  Stream fixed_point(Step&& step, detail::Where where = detail::Where::current()) const {
    return detail::add_fixed_point(*this, step, where);
  }

  // By key and by event time.

  /// Groups the records by `key(record)`, or else by the whole record. The key may be a view, or a
  /// pair or tuple of views: it is copied only when it is new.
  template <class F = std::identity>
  [[nodiscard]] auto by_key(F key = {}) const {
    detail::check_key<T, F>();
    return Keyed<T, Time, F>({*this, std::move(key), {}});
  }

  /// Groups the records by a field, or by a `std::tuple` of several:
  /// `by_key<&Flight::origin, &Flight::carrier>()`.
  template <auto Member, auto... More>
    requires detail::FieldList<Member, More...>
  [[nodiscard]] auto by_key() const {
    return by_key(millrace::get<Member, More...>());
  }

  /// For a stream of `Update`s: groups their records by `key(record)`, or else by the whole record.
  /// The next operator covers all that have been added and not retracted, and sends updates as
  /// after `Keyed::updating`.
  template <std::copy_constructible F = std::identity>
  [[nodiscard]] auto updates_by_key(F key = {}) const {
    static_assert(
        requires { requires std::same_as<T, Update<typename T::first_type>>; },
        "updates_by_key needs a stream of Update<T>: pairs of a record and a Diff");
    static_assert(detail::TotallyOrderedTime<Time>, "updates_by_key needs totally ordered times");
    detail::check_key<typename T::first_type, F>();
    return Keyed<typename T::first_type, Time, F, detail::Retracting>({*this, std::move(key), {}});
  }

  /// The same by fields of the records.
  template <auto Member, auto... More>
    requires detail::FieldList<Member, More...>
  [[nodiscard]] auto updates_by_key() const {
    return updates_by_key(millrace::get<Member, More...>());
  }

  /// The `k` records of each time with the highest `score(record)`, on one worker, highest first.
  /// Of equal scores, the lesser record comes first. `k` is from 1 to 2^20.
  template <class ScoreOf>
  Stream top_k(std::size_t k, ScoreOf score, detail::Where where = detail::Where::current()) const {
    return detail::add_top_k(*this, k, std::move(score), where);
  }

  /// Gives the stream times that follow `event_time(record)`, for windows and timers to go by.
  ///
  /// A worker's watermark is the greatest event time that it has seen, less `lateness`; a record
  /// from before that is late. A time is complete when every worker's watermark has passed it, so a
  /// worker with no records holds all back until the input ends, unless `idle` is given: after that
  /// long without a record, its watermark follows the most advanced one of this stream, or of
  /// a stream that it meets later. Time under backpressure does not count.
  template <class F>
  Watermarked<T, Time> watermark(F event_time, detail::Length<Time> lateness,
                                 std::optional<Clock::duration> idle = std::nullopt,
                                 detail::Where where = detail::Where::current()) const {
    return detail::add_watermark(*this, std::move(event_time), lateness,
                                 WatermarkOptions<>{.idle = idle}, where);
  }

  /// The same by a field, which may be a `std::chrono` time, as for `Keyed::tumbling`.
  template <auto Member, class Lateness>
    requires detail::FieldList<Member>
  Watermarked<T, Time> watermark(Lateness lateness,
                                 std::optional<Clock::duration> idle = std::nullopt,
                                 detail::Where where = detail::Where::current()) const {
    return watermark<Member>(lateness, WatermarkOptions<>{.idle = idle}, where);
  }

  /// The same with a watermark for each partition, or with a cap on a jump forward.
  template <std::copy_constructible F, class PartitionOf, class Jump>
  Watermarked<T, Time> watermark(F event_time, detail::Length<Time> lateness,
                                 const WatermarkOptions<PartitionOf, Jump>& options,
                                 detail::Where where = detail::Where::current()) const {
    return detail::add_watermark(*this, std::move(event_time), lateness, options, where);
  }

  /// The same by a field.
  template <auto Member, class Lateness, class PartitionOf, class Jump>
    requires detail::FieldList<Member>
  Watermarked<T, Time> watermark(Lateness lateness,
                                 const WatermarkOptions<PartitionOf, Jump>& options,
                                 detail::Where where = detail::Where::current()) const {
    return detail::add_watermark(*this, detail::EventField<Member, T, Time>{}, lateness, options,
                                 where);
  }

  /// Gives each record the time at which it gets here, rounded down to a multiple of `tick`, so
  /// that windows go by the clock. An integer time counts milliseconds since 1970. `tick` is from 1
  /// ms to 24 hours.
  Stream processing_time(std::chrono::milliseconds tick = std::chrono::milliseconds(100),
                         detail::Where where = detail::Where::current()) const {
    return detail::add_processing_time(*this, tick, where);
  }

  // Logic of your own. `OperatorBuilder` says when it runs. It may return true to be kept alive
  // after its inputs have ended.

  /// One input and one output: `logic(InputPort<T, Time>&, OutputPort<U, Time>&)`.
  template <Record U, class F>
  Stream<U, Time> unary(Name name, F logic, Wake wake = Wake::always) const {
    return detail::add_unary<U>(*this, std::move(name), std::move(logic), wake);
  }

  /// Two inputs and one output: `logic(first, second, output)`.
  template <Record U, Record T2, class F>
  Stream<U, Time> binary(const Stream<T2, Time>& other, Name name, F logic,
                         Wake wake = Wake::always) const {
    return detail::add_binary<U>(*this, other, std::move(name), std::move(logic), wake);
  }

  /// One input and no output: `logic(InputPort<T, Time>&)`.
  template <class F>
  void sink(Name name, F logic, Wake wake = Wake::always) const {
    detail::add_sink(*this, std::move(name), std::move(logic), wake);
  }

  // Out of the dataflow.

  /// Appends this worker's records to `records`, which must outlive the dataflow, and returns the
  /// stream. To get all workers' records, return each vector from `execute`, or use `collect`.
  Stream collect(std::vector<T>& records, detail::Where where = detail::Where::current()) const {
    return detail::add_collector(*this, records, where);
  }

  /// The same with each record's time.
  Stream collect(std::vector<std::pair<Time, T>>& records,
                 detail::Where where = detail::Where::current()) const {
    return detail::add_collector(*this, records, where);
  }

  /// Has worker 0 write each string and a line feed to `path`, in the order of arrival. A file is
  /// created or emptied; `-` is standard output, and `/dev/fd/N` that open descriptor. A slow
  /// reader holds up the stream but not the worker, and a failed write fails the dataflow.
  ///
  /// The result has no records, and is for a probe: a time passes it once its lines are written.
  Stream write_lines(const std::string& path,
                     detail::Where where = detail::Where::current()) const {
    return detail::add_line_writer(*this, path, where);
  }

  /// Writes each worker's records and frontiers to a new file of its own in `folder`, which is
  /// made if need be. A failed write fails the dataflow.
  void capture(const std::string& folder, detail::Where where = detail::Where::current()) const {
    detail::add_capture(*this, folder, where);
  }

  /// Writes this worker's records and frontiers to `part`, which must outlive the dataflow.
  void capture(Capture& part, detail::Where where = detail::Where::current()) const {
    detail::add_capture(*this, part, where);
  }

  /// Offers the records and their frontier to other programs, as the stream called `name`. Each
  /// worker writes its own lane, and slow subscribers hold the dataflow back. Subscribers see a
  /// dataflow that fails or is cancelled as a publisher that died.
  ///
  /// If it is the stream's only reader, the input or operator before it builds its batches in the
  /// lane. Batches that exist already, as after an exchange, are copied there once.
  void publish(std::string_view name, detail::Where where = detail::Where::current()) const {
    detail::NamedStreams<T, Time>::publish(*this, name, {}, where);
  }

  /// The same, with options.
  void publish(std::string_view name, const PublishOptions& options,
               detail::Where where = detail::Where::current()) const {
    detail::NamedStreams<T, Time>::publish(*this, name, options, where);
  }

 private:
  friend struct detail::Access;
  explicit Stream(detail::StreamRef core) : core_(std::move(core)) {}

  detail::StreamRef core_;
};

}  // namespace millrace
