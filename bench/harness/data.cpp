#include "data.hpp"

#include <algorithm>
#include <bit>

namespace bench {

std::string generate_text(const Args& args, u64 worker) {
  const u64 words = args.number("records");
  const u64 keys = args.number("keys");
  const u64 levels = std::bit_width(keys);
  std::string text;
  for (u64 position = 0; position < words; ++position) {
    // Each power of two of ranks is equally likely.
    const u64 bits = draw(worker * words + position);
    const u64 level = (bits & 0xFFFF'FFFF) % levels;
    const u64 lowest = u64{1} << level;
    const u64 rank = (lowest + ((bits >> 32) & (lowest - 1))) % keys;
    const u64 shape = draw(rank << 8);
    const u64 extra = level > 8 && (shape >> 32) % 64 == 0 ? 12 : 0;
    for (u64 letter = 0; letter < 2 + level / 3 + shape % 5 + extra; ++letter) {
      text += static_cast<char>('a' + draw((rank << 8) + letter + 1) % 26);
    }
    text += (position + 1) % words_per_line == 0 ? '\n' : ' ';
  }
  return text;
}

std::string generate_all_text(const Args& args) {
  std::string text;
  for (u64 worker = 0; worker < args.number("workers"); ++worker) {
    text += generate_text(args, worker);
  }
  return text;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

}  // namespace bench
