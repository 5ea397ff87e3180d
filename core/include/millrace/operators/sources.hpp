// Streams that start from a range or from text.
#pragma once

#include <millrace/io/text_reader.hpp>
#include <millrace/io/words.hpp>
#include <millrace/operators/live.hpp>
#include <millrace/operators/range_share.hpp>
#include <millrace/operators/stream.hpp>

namespace millrace::detail {

/// The operator of a built-in source, whose place `part` holds for checkpoints.
template <class T, class Time>
Operator& keep_place(const Stream<T, Time>& source, const std::shared_ptr<SavedPart>& part) {
  Operator& owner = operator_of_stream(keeps_nothing(source));
  if (part && is_saved(owner)) {
    add_part(owner, part);
  }
  return owner;
}

template <class T, class Time>
Stream<T, Time> add_range(const Scope<Time>& scope, T first, T last, std::uint64_t part,
                          Where where) {
  // Inlined readers take no credit, so this is what lets the worker's other tasklets run.
  constexpr std::size_t kItemsPerRun = std::size_t{1} << 16;
  static_assert(sizeof(T) <= 8 && !std::same_as<T, bool>, "a range counts in up to 64 bits");
  const auto base = static_cast<std::uint64_t>(first);
  const std::uint64_t size = first < last ? static_cast<std::uint64_t>(last) - base : 0;
  const auto share = std::make_shared<RangeShare>(base, size, part, scope.index(), scope.peers());
  auto numbers = scope.template source<T>({"Range", where}, [=](auto& capability, auto& output) {
    if (is_paused(output)) {
      return;
    }
    auto session = output.at(capability);
    for (std::size_t run = 0; share->next != share->end || share->advance();) {
      if (run >= kItemsPerRun || output.throttled()) {
        return output.activator().activate();
      }
      const std::uint64_t count = std::min<std::uint64_t>(share->end - share->next, kTagRun);
      session.give_each(
          count, [from = base + share->next](std::size_t i) { return static_cast<T>(from + i); });
      share->next += count;
      run += count;
    }
    capability.drop();
  });
  keep_place(numbers, share);
  return numbers;
}

template <class Time, class Items>
auto add_items(const Scope<Time>& scope, Items items, Where where) {
  using Iterator = decltype(std::ranges::begin(items));
  const auto count = std::make_shared<ItemCount>();
  auto stream = scope.template source<Owned<std::iter_value_t<Iterator>>>(
      {"Range", where}, [all = std::move(items), at = std::optional<Iterator>(), count](
                            auto& capability, auto& output) mutable {
        if (is_paused(output)) {
          return;
        }
        if (!at && !count->ended) {
          at.emplace(std::ranges::begin(all));  // By now the range has its final address.
          for (std::uint64_t left = count->sent; left != 0 && *at != std::ranges::end(all);
               --left) {
            ++*at;
          }
        }
        auto session = output.at(capability);
        std::uint64_t sent = count->sent;
        for (kit::Pace pace(output); at && *at != std::ranges::end(all); ++*at, ++sent) {
          if (pace.pause()) {
            count->sent = sent;
            return;
          }
          session.give(**at);
        }
        count->sent = sent;
        count->ended = true;
        capability.drop();
      });
  count->owner = &keep_place(stream, count);
  return stream;
}

struct GiveLine {
  void operator()(const Line& line, auto& out) const { out.give(line.text()); }
};

struct NoTicks {
  static bool advance(const auto& /*capability*/, const Activator& /*own*/) { return true; }
  static std::shared_ptr<SavedPart> saved() { return nullptr; }
};

template <class T, class Time, class Give, class Ticks>
Stream<T, Time> add_text(const Scope<Time>& scope, Name name, const TextFiles& files, Cut cut,
                         const LiveOptions& live, Give give, Ticks ticks) {
  constexpr std::size_t kReadsPerRun = 8;
  const std::shared_ptr<SavedPart> epoch = ticks.saved();
  const auto reader = std::make_shared<TextReader>(files, cut, scope.index(), scope.peers(),
                                                   live.stop, live.follow);
  auto stream = scope.template source<T>(
      std::move(name), [text = reader, pass_on = std::move(give), clock = std::move(ticks)](
                           auto& capability, auto& output) mutable {
        if (is_paused(output) || !clock.advance(capability, output.activator())) {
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
  if (Operator& owner = keep_place(stream, epoch); is_saved(owner)) {
    TextReader::keep(reader, owner);
  }
  return stream;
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
  require_const<F, const Line&, Session<T, Time>&>(scope, "Lines", where);
  return add_text<T>(scope, {"Lines", where}, files, Cut::lines, {},
                     detail::lines_to<T, Time>(std::move(parse)), NoTicks{});
}

template <class T, class Time, class F>
Stream<T, Time> add_live_lines(const Scope<Time>& scope, const TextFiles& files,
                               const LiveOptions& options, F parse, Where where) {
  static_assert(std::same_as<Time, Epoch>, "a live source needs a scope whose time is Epoch");
  require_const<F, const Line&, Session<T, Time>&>(scope, "LiveLines", where);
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
