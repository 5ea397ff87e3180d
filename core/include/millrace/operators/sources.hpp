// Streams that start from a range or from text. This family is a base class of `Scope`.
#pragma once

#include <millrace/operators/live.hpp>
#include <millrace/operators/stream.hpp>
#include <millrace/operators/text_reader.hpp>
#include <millrace/operators/words.hpp>

namespace millrace::detail {

/// Sends whole batches to each worker in turn.
StreamRef deal_batches(const StreamRef& input, Name name, std::string_view type);

template <class Time>
class SourceOperators {
 public:
  /// The integers from `first` up to but not including `last`, at the minimum time. All workers
  /// name the same range, and each sends one run of it.
  template <std::integral T>
  Stream<T, Time> range(std::type_identity_t<T> first, T last,
                        Where where = Where::current()) const {
    static_assert(sizeof(T) <= 8 && !std::same_as<T, bool>, "a range counts in up to 64 bits");
    const auto base = static_cast<std::uint64_t>(first);
    const std::uint64_t size = first < last ? static_cast<std::uint64_t>(last) - base : 0;
    const auto start_of = [&, peers = scope().peers()](std::uint64_t worker) {
      return base + size / peers * worker + std::min(worker, size % peers);
    };
    return scope().template source<T>(
        {"Range", where}, [next = start_of(scope().index()), end = start_of(scope().index() + 1)](
                              auto& capability, auto& output) mutable {
          auto session = output.at(capability);
          for (std::size_t run = 0; run < kItemsPerRun && !output.throttled(); run += kTagRun) {
            const std::uint64_t stop = next + std::min<std::uint64_t>(end - next, kTagRun);
            for (std::uint64_t value = std::exchange(next, stop); value != stop; ++value) {
              session.give(static_cast<T>(value));
            }
            if (next == end) {
              return capability.drop();
            }
          }
          output.activator().activate();
        });
  }

  /// This worker's `items`, at the minimum time: a container, which is copied or moved in, or a
  /// view. It may be lazy and endless, since it is paused whenever the output is out of credit.
  template <class Items>
    requires requires(Items& items) { std::ranges::begin(items) == std::ranges::end(items); }
  auto from_range(Items items, Where where = Where::current()) const {
    using Iterator = decltype(std::ranges::begin(items));
    return scope().template source<Owned<std::iter_value_t<Iterator>>>(
        {"Range", where}, [all = std::move(items), at = std::optional<Iterator>()](
                              auto& capability, auto& output) mutable {
          if (!at) {
            at.emplace(std::ranges::begin(all));  // By now the range has its final address.
          }
          auto session = output.at(capability);
          for (std::size_t given = 0; *at != std::ranges::end(all); ++*at, ++given) {
            if (given == kItemsPerRun || output.throttled()) {
              return output.activator().activate();
            }
            session.give(**at);
          }
          capability.drop();
        });
  }

  /// The lines of `files` without their endings, at the minimum time. Workers read parts of a file
  /// in parallel, so only the lines of one part are sure to stay in order.
  Stream<std::string, Time> read_lines(const TextFiles& files,
                                       Where where = Where::current()) const {
    return parse_lines<std::string>(files, kGiveLine, where);
  }

  /// The same, but it calls `parse(const Line&, out)`, which gives any number of records to `out`
  /// and can say where a bad line is.
  template <Record T, class F>
  Stream<T, Time> parse_lines(const TextFiles& files, F parse,
                              Where where = Where::current()) const {
    return read<T>({"Lines", where}, reader_of(files, Cut::lines), lines_to<T>(std::move(parse)),
                   NoTicks{});
  }

  /// The text of `files` in pieces of about 32 KiB that end at ASCII white space, at the minimum
  /// time. However long a line is, only the longest word has to fit in memory.
  Stream<std::string, Time> read_pieces(const TextFiles& files,
                                        Where where = Where::current()) const;

  /// The lines of a pipe or socket as they come. The epoch is the number of ticks since the
  /// dataflow was built, and moves on whether or not there are lines.
  Stream<std::string, Time> read_live_lines(const TextFiles& files, const LiveOptions& options = {},
                                            Where where = Where::current()) const {
    return parse_live_lines<std::string>(files, options, kGiveLine, where);
  }

  /// The same with a `parse` function, as for `parse_lines`.
  template <Record T, class F>
  Stream<T, Time> parse_live_lines(const TextFiles& files, const LiveOptions& options, F parse,
                                   Where where = Where::current()) const {
    static_assert(std::same_as<Time, Epoch>, "a live source needs a scope whose time is Epoch");
    return read<T>({"LiveLines", where}, reader_of(files, Cut::lines, options.stop),
                   lines_to<T>(std::move(parse)), Ticker(options, scope().worker().fabric()));
  }

 private:
  // Inlined readers take no credit, so these are what lets the worker's other tasklets run.
  static constexpr std::size_t kItemsPerRun = std::size_t{1} << 16;
  static constexpr std::size_t kReadsPerRun = 8;
  static constexpr auto kGiveLine = [](const Line& line, auto& out) { out.give(line.text()); };

  struct NoTicks {
    static bool advance(Capability<Time>& /*capability*/, const Activator& /*own*/) { return true; }
  };

  const Scope<Time>& scope() const { return static_cast<const Scope<Time>&>(*this); }

  std::unique_ptr<TextReader> reader_of(const TextFiles& files, Cut cut,
                                        const std::optional<StopSignal>& stop = {}) const {
    return std::make_unique<TextReader>(files, cut, scope().index(), scope().peers(), stop);
  }

  template <class T, class F>
  static auto lines_to(F parse) {
    static_assert(std::invocable<F&, const Line&, Session<T, Time>&>,
                  "a line's parser takes (const Line& line, auto& out) and calls out.give");
    return [each = std::move(parse)](TextReader& reader, Session<T, Time>& out) mutable {
      reader.for_each_line([&](const Line& line) { each(line, out); });
    };
  }

  template <class T, class Give, class Ticks>
  Stream<T, Time> read(Name name, std::unique_ptr<TextReader> reader, Give give,
                       Ticks ticks) const {
    return scope().template source<T>(
        std::move(name), [text = std::move(reader), pass_on = std::move(give),
                          clock = std::move(ticks)](auto& capability, auto& output) mutable {
          if (!clock.advance(capability, output.activator())) {
            return;
          }
          auto session = output.at(capability);
          for (std::size_t reads = 0; reads < kReadsPerRun && !output.throttled(); ++reads) {
            const TextReader::Status status = text->read(output.activator());
            if (status == TextReader::Status::ended) {
              return capability.drop();
            }
            if (status == TextReader::Status::waiting) {
              return;
            }
            if (!text->text().empty()) {
              pass_on(*text, session);
            }
          }
          output.activator().activate();
        });
  }
};

template <class Time>
Stream<std::string, Time> SourceOperators<Time>::read_pieces(const TextFiles& files,
                                                             Where where) const {
  auto pieces = read<std::string>(
      {"Pieces", where}, reader_of(files, Cut::white_space),
      [](TextReader& reader, auto& out) { out.give(reader.text()); }, NoTicks{});
  if (files.total_bytes() || scope().peers() == 1) {
    return pieces;
  }
  // One worker reads a pipe, and shares the work that follows.
  return Access::make<Stream<std::string, Time>>(
      deal_batches(Access::core(pieces), {"Deal", where}, type_name<std::string>()));
}

// It has no code of the user's, so for the usual time the library holds it ready.
extern template Stream<std::string, Epoch> SourceOperators<Epoch>::read_pieces(const TextFiles&,
                                                                               Where) const;

}  // namespace millrace::detail
