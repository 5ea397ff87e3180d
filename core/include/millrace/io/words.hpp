// Splitting text into words.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <string_view>

namespace millrace {
namespace detail {

/// Space, tab, line feed, vertical tab, form feed or carriage return.
constexpr bool is_white(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

inline constexpr std::size_t kWordRunBytes = 1024;
using WordEdges = std::array<std::size_t, kWordRunBytes + 64>;

/// Writes the start and end of each word that starts in the first `kWordRunBytes` of `text`, drops
/// those words from `text`, and returns the number of edges.
std::size_t take_words(std::string_view& text, WordEdges& edges);

}  // namespace detail

/// Calls `each(word)` for every run of bytes between ASCII white space. It classifies 64 bytes at a
/// time, so it is at its best on long texts, such as those of `Scope::read_pieces`.
template <std::invocable<std::string_view> F>
void split_words(std::string_view text, F&& each) {
  detail::WordEdges edges;
  while (!text.empty()) {
    const char* const base = text.data();
    const std::size_t count = detail::take_words(text, edges);
    for (std::size_t i = 0; i < count; i += 2) {
      each(std::string_view(base + edges[i], edges[i + 1] - edges[i]));
    }
  }
}

}  // namespace millrace
