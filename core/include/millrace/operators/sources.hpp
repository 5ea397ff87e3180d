// Streams that start from a range or from text.
#pragma once

#include <millrace/io/text_reader.hpp>
#include <millrace/io/words.hpp>
#include <millrace/operators/live.hpp>
#include <millrace/operators/stream.hpp>

namespace millrace::detail {

template <class T, class Time>
Stream<T, Time> add_range(const Scope<Time>& scope, T first, T last, Where where) {
  // Inlined readers take no credit, so this is what lets the worker's other tasklets run.
  constexpr std::size_t kItemsPerRun = std::size_t{1} << 16;
  static_assert(sizeof(T) <= 8 && !std::same_as<T, bool>, "a range counts in up to 64 bits");
  const auto base = static_cast<std::uint64_t>(first);
  const std::uint64_t size = first < last ? static_cast<std::uint64_t>(last) - base : 0;
  const auto start_of = [&, peers = scope.peers()](std::uint64_t worker) {
    return base + size / peers * worker + std::min(worker, size % peers);
  };
  return scope.template source<T>(
      {"Range", where}, [next = start_of(scope.index()), end = start_of(scope.index() + 1)](
                            auto& capability, auto& output) mutable {
        auto session = output.at(capability);
        for (std::size_t run = 0; run < kItemsPerRun && !output.throttled(); run += kTagRun) {
          const std::uint64_t stop = next + std::min<std::uint64_t>(end - next, kTagRun);
          session.give_each(stop - next,
                            [first = next](std::size_t i) { return static_cast<T>(first + i); });
          next = stop;
          if (next == end) {
            return capability.drop();
          }
        }
        output.activator().activate();
      });
}

template <class Time, class Items>
auto add_items(const Scope<Time>& scope, Items items, Where where) {
  using Iterator = decltype(std::ranges::begin(items));
  return scope.template source<Owned<std::iter_value_t<Iterator>>>(
      {"Range", where}, [all = std::move(items), at = std::optional<Iterator>()](
                            auto& capability, auto& output) mutable {
        if (!at) {
          at.emplace(std::ranges::begin(all));  // By now the range has its final address.
        }
        auto session = output.at(capability);
        for (kit::Pace pace(output); *at != std::ranges::end(all); ++*at) {
          if (pace.pause()) {
            return;
          }
          session.give(**at);
        }
        capability.drop();
      });
}

struct GiveLine {
  void operator()(const Line& line, auto& out) const { out.give(line.text()); }
};

struct NoTicks {
  static bool advance(const auto& /*capability*/, const Activator& /*own*/) { return true; }
};

template <class T, class Time, class Give, class Ticks>
Stream<T, Time> add_text(const Scope<Time>& scope, Name name, const TextFiles& files, Cut cut,
                         const LiveOptions& live, Give give, Ticks ticks) {
  constexpr std::size_t kReadsPerRun = 8;
  auto reader = std::make_unique<TextReader>(files, cut, scope.index(), scope.peers(), live.stop,
                                             live.follow);
  return scope.template source<T>(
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

template <class T, class Time, class F>
auto lines_to(F parse) {
  static_assert(std::invocable<F&, const Line&, Session<T, Time>&>,
                "a line's parser takes (const Line& line, auto& out) and calls out.give");
  return [each = std::move(parse)](TextReader& reader, Session<T, Time>& out) mutable {
    reader.for_each_line([&](const Line& line) { each(line, out); });
  };
}

template <class T, class Time, class F>
Stream<T, Time> add_lines(const Scope<Time>& scope, const TextFiles& files, F parse, Where where) {
  return add_text<T>(scope, {"Lines", where}, files, Cut::lines, {},
                     detail::lines_to<T, Time>(std::move(parse)), NoTicks{});
}

template <class T, class Time, class F>
Stream<T, Time> add_live_lines(const Scope<Time>& scope, const TextFiles& files,
                               const LiveOptions& options, F parse, Where where) {
  static_assert(std::same_as<Time, Epoch>, "a live source needs a scope whose time is Epoch");
  return add_text<T>(scope, {"LiveLines", where}, files, Cut::lines, options,
                     detail::lines_to<T, Time>(std::move(parse)),
                     Ticker(options, scope.worker().fabric()));
}

template <class Time>
Stream<std::string, Time> add_pieces(const Scope<Time>& scope, const TextFiles& files,
                                     Where where) {
  auto pieces = add_text<std::string>(
      scope, {"Pieces", where}, files, Cut::white_space, {},
      [](TextReader& reader, auto& out) { out.give(reader.text()); }, NoTicks{});
  if (files.total_bytes() || scope.peers() == 1) {
    return pieces;
  }
  // One worker reads a pipe, and shares the work that follows.
  return add_batch_exchange(pieces, {"Deal", where}, make_dealer);
}

// It has no code of the user's, so for the usual time the library holds it ready.
extern template Stream<std::string, Epoch> add_pieces(const Scope<Epoch>&, const TextFiles&, Where);

}  // namespace millrace::detail
