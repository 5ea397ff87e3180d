// Posts: one message that lends a buffer to several workers of a cluster.
//
// There is a ring for each pair of clusters, which all of one write and all of the other read. A
// frame names its readers and points to a `Post` in the sender's pool. Each reader takes one off
// its count when it is through, and the last sends the loan back. A worker that is not named
// touches neither. One that reads nothing fills the ring, and senders then make copies instead of
// waiting.
#include "fabric/shm_fabric.hpp"

namespace millrace::detail {
namespace {

struct PostFrame {
  std::uint64_t address;
  std::uint16_t source;
  std::uint16_t readers;  // A bit for each place in the cluster.
};
static_assert(kMostInCluster <= 16);

}  // namespace

/// The note follows.
struct ShmFabric::Post {
  std::uint32_t readers_left;
  std::uint32_t note_bytes;
  Header header;
  LoanSlip slip;
  alignas(
      kCacheLineBytes) std::array<std::uint64_t, kMostInCluster> words;  // By place in the cluster.
};

bool ShmFabric::post(std::span<const Share> shares, const Header& header,
                     std::span<const std::byte> note, const Buffer& body) {
  const auto within_reach = [&](const Buffer& buffer) {
    return one_process() || (!buffer.holds_objects() && pool().in_home(buffer.data()));
  };
  if (group_.small() || !within_reach(body)) {
    return false;
  }
  // Smaller buffers are the worker's private memory.
  Buffer record = pool().acquire_fitting(std::max(sizeof(Post) + note.size(), kSmallBytes + 1));
  const std::size_t cluster = cluster_of[shares[0].worker];
  RingWriter<>& ring = post_writers_[cluster];
  std::byte* const contents = within_reach(record) ? ring.claim(sizeof(PostFrame)) : nullptr;
  if (contents == nullptr) {
    return false;
  }
  auto* post = ::new (record.data()) Post;
  post->readers_left = static_cast<std::uint32_t>(shares.size());
  post->note_bytes = static_cast<std::uint32_t>(note.size());
  post->header = {header.channel, header.tag, static_cast<std::uint32_t>(index())};
  post->slip = lend(body, std::move(record));
  std::memcpy(static_cast<void*>(post + 1), note.data(), note.size());
  PostFrame frame{reinterpret_cast<std::uintptr_t>(post), static_cast<std::uint16_t>(index())};
  for (const auto [worker, word] : shares) {
    const std::uint8_t place = group_.clusters().place_of[worker];
    post->words[place] = word;
    frame.readers = static_cast<std::uint16_t>(frame.readers | 1U << place);
  }
  std::memcpy(contents, &frame, sizeof(frame));
  ring.publish(sizeof(frame), static_cast<std::uint8_t>(FrameKind::loan), 0);
  ++traffic_.messages_written;
  traffic_.bytes_written += note.size();
  bulk_yields_ = kYieldsInBulk;
  // All are rung at once, since any may have slept on a later frame while this one was written.
  Bells<>::news_written();
  wake_cluster(cluster);
  return true;
}

std::size_t ShmFabric::read_posts(RingReader<>& ring, ReceiveAction action) {
  const std::uint8_t place = group_.clusters().place_of[index()];
  // Each lies in another worker's memory, and those cache misses should overlap.
  for (std::size_t ahead = 0; Slot* const slot = ring.peek_at(ahead); ++ahead) {
    if (const auto frame = load<PostFrame>(slot->contents()); (frame.readers >> place & 1) != 0) {
      const auto* post = reinterpret_cast<const Post*>(frame.address);
      __builtin_prefetch(post);
      __builtin_prefetch(&post->words[place]);
      __builtin_prefetch(post + 1);
    }
  }
  std::size_t messages = 0;
  for (std::size_t frames = 0; frames < Group::kPostSlots; ++frames) {
    Slot* const slot = ring.peek();
    if (slot == nullptr) {
      break;
    }
    const auto frame = load<PostFrame>(slot->contents());
    ring.pop(*slot);
    ++traffic_.frames_read;
    if ((frame.readers >> place & 1) == 0) {
      continue;
    }
    auto* post = reinterpret_cast<Post*>(frame.address);
    Buffer body = borrow(frame.source, post->slip);
    body.block()->token = frame.address;
    body.block()->release = [](Block* block) noexcept {
      auto* read = reinterpret_cast<Post*>(block->token);
      block->token = read->slip.token;
      if (Machine::fetch_add(read->readers_left, ~0U, std::memory_order_acq_rel) ==
          1) {  // SYNC post-read
        give_back(block);
      } else {
        arena_delete(block);
      }
    };
    std::array<std::uint64_t, kMaxNoteBytes / 8> note;
    std::memcpy(note.data(), post + 1, post->note_bytes);
    note[0] = post->words[place];
    const Header header = post->header;
    Message message(std::as_bytes(std::span(note)).first(post->note_bytes), std::move(body));
    bulk_yields_ = kYieldsInBulk;
    ++messages;
    action(header, message);
  }
  return messages;
}

}  // namespace millrace::detail
