// Scopes: where streams start, loops are closed and other scopes nest.
#pragma once

#include <millrace/operators/feeder.hpp>
#include <millrace/operators/input.hpp>
#include <millrace/operators/replay.hpp>
#include <millrace/operators/sources.hpp>
#include <millrace/operators/unordered_input.hpp>

namespace millrace {

/// A loop's back edge, from `Scope::feedback`.
template <Record T, Timestamp Time = Epoch>
class Feedback {
 public:
  /// What has gone round, at its later time.
  [[nodiscard]] Stream<T, Time> stream() const {
    return detail::Access::make<Stream<T, Time>>(relay_.output);
  }

  /// Sends `records` round. Call it once. A record whose time would overflow is dropped.
  void connect(const Stream<T, Time>& records) const {
    detail::connect_feedback(relay_, detail::Access::core(records));
  }

 private:
  friend class Scope<Time>;
  explicit Feedback(detail::Relay relay) : relay_(std::move(relay)) {}

  detail::Relay relay_;
};

/// A part of a dataflow whose streams share one type of time. It is a handle for building the
/// graph, valid only while that is built. `Worker::dataflow` makes the outermost one.
template <Timestamp Time>
class Scope {
 public:
  /// The type of its streams' times.
  using time_type = Time;

  /// The worker that is building it.
  [[nodiscard]] Worker& worker() const { return static_cast<Worker&>(core_.scheduler()); }
  /// This worker's number, from 0.
  [[nodiscard]] std::size_t index() const { return worker().index(); }
  /// The number of workers.
  [[nodiscard]] std::size_t peers() const { return worker().peers(); }

  /// The stream of what is sent to `input`, on each worker.
  template <Record T>
  Stream<T, Time> from(Input<T, Time>& input,
                       detail::Where where = detail::Where::current()) const {
    auto core =
        detail::InputCore::attach(input.state_, core_, {"Input", where}, detail::type_name<T>());
    input.state_->start();
    detail::InputCore::keep_place(input.state_, detail::merge_for<T>());
    return detail::Access::make<Stream<T, Time>>(std::move(core));
  }

  /// The same for an input that has several times open at once.
  template <Record T>
  Stream<T, Time> from(UnorderedInput<T, Time>& input,
                       detail::Where where = detail::Where::current()) const {
    return detail::Access::make<Stream<T, Time>>(input.attach(core_, {"UnorderedInput", where}));
  }

  /// The stream of what another thread sends to `feeder`. A worker with nothing to feed closes it.
  template <Record T>
  Stream<T, Time> from(Feeder<T, Time>& feeder,
                       detail::Where where = detail::Where::current()) const {
    return feeder.attach(*this, {"Feeder", where});
  }

  /// The integers from `first` up to but not including `last`, at the minimum time. All workers
  /// name the same range, and each sends one run of it.
  template <std::integral T>
  Stream<T, Time> range(std::type_identity_t<T> first, T last,
                        detail::Where where = detail::Where::current()) const {
    return detail::add_range<T>(*this, first, last, 0, where);
  }

  /// The same, but workers take turns at parts of that many numbers, and so go through the range
  /// together. That suits numbers which stand for times.
  template <std::integral T>
  Stream<T, Time> range(std::type_identity_t<T> first, T last, std::uint64_t part,
                        detail::Where where = detail::Where::current()) const {
    if (part == 0) {
      detail::fail("a range's parts must have at least one number each");
    }
    return detail::add_range<T>(*this, first, last, part, where);
  }

  /// This worker's `items`, at the minimum time: a container, which is copied or moved in, or a
  /// view. It may be lazy and endless, since it is paused whenever the output is out of credit.
  template <class Items>
    requires requires(Items& items) { std::ranges::begin(items) == std::ranges::end(items); }
  auto from_range(Items items, detail::Where where = detail::Where::current()) const {
    return detail::add_items(*this, std::move(items), where);
  }

  /// The lines of `files` without their endings, at the minimum time. Workers read parts of a file
  /// in parallel, so only the lines of one part are sure to stay in order.
  Stream<std::string, Time> read_lines(const TextFiles& files,
                                       detail::Where where = detail::Where::current()) const {
    return parse_lines<std::string>(files, detail::GiveLine{}, where);
  }

  /// The same, but it calls `parse(const Line&, out)`, which gives any number of records to `out`
  /// and can say where a bad line is.
  template <Record T, class F>
  Stream<T, Time> parse_lines(const TextFiles& files, F parse,
                              detail::Where where = detail::Where::current()) const {
    return detail::add_lines<T>(*this, files, std::move(parse), where);
  }

  /// The text of `files` in pieces of about 32 KiB that end at ASCII white space, at the minimum
  /// time. However long a line is, only the longest word has to fit in memory.
  Stream<std::string, Time> read_pieces(const TextFiles& files,
                                        detail::Where where = detail::Where::current()) const {
    return detail::add_pieces(*this, files, where);
  }

  /// The lines of a pipe or socket as they come. The epoch is the number of ticks since the
  /// dataflow was built, and moves on whether or not there are lines.
  Stream<std::string, Time> read_live_lines(const TextFiles& files, const LiveOptions& options = {},
                                            detail::Where where = detail::Where::current()) const {
    return parse_live_lines<std::string>(files, options, detail::GiveLine{}, where);
  }

  /// The same with a `parse` function, as for `parse_lines`.
  template <Record T, class F>
  Stream<T, Time> parse_live_lines(const TextFiles& files, const LiveOptions& options, F parse,
                                   detail::Where where = detail::Where::current()) const {
    return detail::add_live_lines<T>(*this, files, options, std::move(parse), where);
  }

  /// Calls `read(TextFiles)` with each of `files` alone, and joins up the `Watermarked` streams
  /// that it returns. So each file has its own watermark, and holds none back once it has ended.
  /// All are read at once, and may be at most 1,024.
  template <std::invocable<const TextFiles&> Read>
  auto each_file(const TextFiles& files, Read read,
                 detail::Where where = detail::Where::current()) const {
    using Result = std::invoke_result_t<Read&, const TextFiles&>;
    static_assert(
        requires(Result result) { result.on_time.concat(result.late); },
        "each_file's function returns what watermark does");
    std::vector<decltype(Result::on_time)> on_time;
    std::vector<decltype(Result::late)> late;
    for (const TextFiles& file : files.one_by_one()) {
      const Result own = read(file);
      on_time.push_back(own.on_time);
      late.push_back(own.late);
    }
    return Result{concat(on_time, where), concat(late, where)};
  }

  /// The stream that was captured at `path`, with its times and its progress. `path` is the folder
  /// that `Stream::capture` wrote, or a file that is a whole capture. The parts are shared among
  /// the workers, and read no faster than the dataflow takes their records.
  ///
  /// It throws if a part is missing or has other types. One that is truncated or damaged fails the
  /// dataflow, with the offset, after all the times that are intact have been completed.
  template <PortableRecord T>
  Stream<T, Time> replay(const std::string& path,
                         detail::Where where = detail::Where::current()) const {
    return detail::add_replay<T>(*this, path, where);
  }

  /// The same from memory. Give every worker all the `parts`, in the order of the workers that
  /// wrote them. They must outlive the dataflow, unchanged.
  template <PortableRecord T>
  Stream<T, Time> replay(const std::vector<Capture>& parts,
                         detail::Where where = detail::Where::current()) const {
    return detail::add_replay<T>(*this, parts, where);
  }

  /// A temporary would not outlive the dataflow.
  template <PortableRecord T>
  void replay(std::vector<Capture>&& parts) const = delete;

  /// The records and the frontier of the stream that other programs publish as `name`. Each of its
  /// lanes is read by one worker, in place. If a publisher dies, the dataflow finishes with what
  /// was sent and then fails.
  template <Record T>
  Stream<T, Time> subscribe(std::string_view name,
                            detail::Where where = detail::Where::current()) const {
    return detail::NamedStreams<T, Time>::subscribe(core_, name, {}, where);
  }
  /// The same, with options.
  template <Record T>
  Stream<T, Time> subscribe(std::string_view name, const SubscribeOptions& options,
                            detail::Where where = detail::Where::current()) const {
    return detail::NamedStreams<T, Time>::subscribe(core_, name, options, where);
  }

  /// An operator with no input: `logic(Capability<Time>&, OutputPort<T, Time>&)`. The capability
  /// starts at the minimum time. For as long as the logic keeps it, it must ask for its next run
  /// through `output.activator()`, unless it returns because `output.throttled()`.
  template <Record T, class F>
  Stream<T, Time> source(Name name, F logic) const {
    return detail::add_source<T>(*this, std::move(name), std::move(logic));
  }

  /// The records of any number of streams; of none, an empty stream.
  template <Record T>
  Stream<T, Time> concat(const std::vector<Stream<T, Time>>& streams,
                         detail::Where where = detail::Where::current()) const {
    std::vector<detail::StreamRef> inputs;
    for (const auto& stream : streams) {
      inputs.push_back(detail::Access::core(stream));
    }
    return detail::Access::make<Stream<T, Time>>(
        detail::concatenate(core_, inputs, {"Concat", where}, detail::type_name<T>()));
  }

  /// A back edge that adds `delay` to the time of each record that goes round.
  template <Record T>
  Feedback<T, Time> feedback(const Summary<Time>& delay,
                             detail::Where where = detail::Where::current()) const {
    return Feedback<T, Time>(detail::add_feedback(core_, {"Feedback", where},
                                                  detail::type_name<T>(), detail::merge_for<T>(),
                                                  std::make_unique<detail::Advance<Time>>(delay)));
  }

  /// Returns `build(inner)`, where `inner` is a scope whose time is this one's paired with a
  /// `Counter`, as a `Product` or as `Lexicographic`.
  template <Timestamp Counter = std::uint32_t, template <class, class> class Order = Product,
            class Build>
  auto nested(const Name& name, Build&& build) const {
    using Inner = Order<Time, Counter>;
    static_assert(Timestamp<Inner>, "scopes are nested too deeply: a time has at most 512 bytes");
    static_assert(std::invocable<Build&, Scope<Inner>&>,
                  "a scope is built by a function of (auto& scope)");
    auto inner = detail::Access::make<Scope<Inner>>(core_.nest(name, detail::kDomain<Inner>));
    return build(inner);
  }

  /// Returns `build(inner)`, where `inner` is a scope with the same time. It costs nothing to run.
  template <std::invocable<Scope&> Build>
  auto region(const Name& name, Build&& build) const {
    Scope inner(core_.nest(name, detail::kDomain<Time>));
    return build(inner);
  }

  /// Brings a stream in from the scope around this one. In a nested scope its counter starts at
  /// the minimum.
  template <Record T, Timestamp Outer>
  Stream<T, Time> enter(const Stream<T, Outer>& stream,
                        detail::Where where = detail::Where::current()) const {
    std::unique_ptr<detail::TimeMap> map;
    if constexpr (!std::same_as<Outer, Time>) {
      static_assert(
          requires(Time time) { requires std::same_as<decltype(time.outer), Outer>; },
          "a stream enters one scope at a time");
      map = std::make_unique<detail::Enter<Time>>();
    }
    return detail::Access::make<Stream<T, Time>>(
        detail::cross_scope(detail::Access::core(stream), core_, true, std::move(map), where));
  }

 private:
  friend struct detail::Access;
  friend class Worker;

  explicit Scope(detail::ScopeCore core) : core_(std::move(core)) {}

  detail::ScopeCore core_;
};

}  // namespace millrace
