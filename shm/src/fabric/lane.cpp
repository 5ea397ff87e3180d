#include "fabric/lane.hpp"

namespace millrace::detail {

void Outlet::send_slowly(FrameKind kind, const Header& header, std::span<const std::byte> note,
                         std::span<const std::byte> body, Buffer owner, Pool& pool) {
  std::size_t sent = 0;
  if (!backlog_.empty() || !write(kind, header, note, body, sent)) {
    backlog_.push(
        {kind, {header, pool.copy(note), owner ? std::move(owner) : pool.copy(body)}, sent});
  }
}

bool Outlet::write(FrameKind kind, const Header& header, std::span<const std::byte> note,
                   std::span<const std::byte> body, std::size_t& sent) {
  const bool in_pieces = kRouteBytes + note.size() + body.size() > ring_.max_content_bytes();
  const std::size_t prefix = kRouteBytes + note.size() + (in_pieces ? sizeof(std::uint64_t) : 0);
  do {
    const std::size_t bytes = std::min(body.size() - sent, ring_.max_content_bytes() - prefix);
    std::byte* to = ring_.claim(prefix + bytes);
    if (to == nullptr) {
      return false;
    }
    to = start_frame(to, header, note);
    if (in_pieces) {
      const std::uint64_t total = body.size();
      to = append(to, std::as_bytes(std::span(&total, 1)));
    }
    append(to, body.subspan(sent, bytes));
    publish(prefix + bytes, in_pieces ? FrameKind::piece : kind, note.size());
    sent += bytes;
  } while (sent < body.size());
  return true;
}

bool Outlet::drain() {
  bool moved = false;
  while (!returns_.empty()) {
    const std::size_t count = std::min(returns_.size(), ring_.max_content_bytes() / 8);
    const auto tokens = std::as_bytes(std::span(returns_).last(count));
    std::byte* to = ring_.claim(tokens.size());
    if (to == nullptr) {
      return moved;
    }
    append(to, tokens);
    publish(tokens.size(), FrameKind::returns, 0);
    returns_.resize(returns_.size() - count);
    moved = true;
  }
  for (; !backlog_.empty(); backlog_.pop(), moved = true) {
    auto& [kind, message, sent] = backlog_.front();
    const std::size_t before = sent;
    ring_.prefetch(kSlotsAheadInBurst);
    if (!write(kind, message.header, message.note.bytes(), message.body.bytes(), sent)) {
      return moved || sent != before;
    }
  }
  return moved;
}

Buffer assemble(Buffer& partial, std::span<const std::byte> piece, Pool& pool) {
  const auto total = load<std::uint64_t>(piece.data());
  if (!partial) {
    partial = pool.acquire_fitting(total);
  }
  const auto bytes = piece.subspan(sizeof(total));
  std::ranges::copy(bytes, partial.data() + partial.size());
  partial.resize(partial.size() + bytes.size());
  return partial.size() == total ? std::move(partial) : Buffer();
}

}  // namespace millrace::detail
