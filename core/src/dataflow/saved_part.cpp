#include <millrace/dataflow/dataflow.hpp>
#include <millrace/simd/bytes.hpp>

#include <fmt/core.h>

namespace millrace::detail {

void ByteWriter::add(std::uint64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void ByteWriter::add(std::string_view text) {
  add(text.size());
  bytes += text;
}

void ByteWriter::add(std::span<const std::byte> more) {
  add(std::string_view(reinterpret_cast<const char*>(more.data()), more.size()));
}

std::uint64_t ByteReader::number() {
  if (rest_.size() < sizeof(std::uint64_t)) {
    fail("a checkpoint's note ends too early");
  }
  return load<std::uint64_t>(std::exchange(rest_, rest_.substr(sizeof(std::uint64_t))).data());
}

std::string_view ByteReader::text() {
  const std::uint64_t size = number();
  if (rest_.size() < size) {
    fail("a checkpoint's note ends too early");
  }
  return std::exchange(rest_, rest_.substr(size)).substr(0, size);
}

void Saving::renew(FillerCore& filler, const std::size_t* need) {
  filler.renew(*pool, [this](const Sealed& full) { write(full.raw()); }, need);
}

void Saving::flush(FillerCore& filler) { write(filler.seal().raw()); }

std::uint32_t& Piece::place_of(std::uint32_t number) const {
  if (number >= places->size()) {
    places->resize(std::size_t{number} + 1, ~std::uint32_t{0});
  }
  return (*places)[number];
}

SavedPart::SavedPart(std::string_view own_name) : name(own_name) {}
SavedPart::~SavedPart() = default;
void SavedPart::load(const Piece& /*piece*/) {}
void SavedPart::restore(Notes& /*notes*/) {}
void SavedPart::begin() {}
void SavedPart::committed(bool /*last*/) {}
void SavedPart::pause(bool /*paused*/) {}
bool SavedPart::settled() const { return true; }
std::uint64_t SavedPart::progress() const { return 0; }
bool SavedPart::defers() const { return false; }
std::optional<Word> SavedPart::unused_time() const { return std::nullopt; }
bool SavedPart::stop_at(Word /*time*/) { return true; }

bool is_saved(const Operator& owner) { return owner.dataflow.checkpoints != nullptr; }

void add_part(Operator& owner, std::shared_ptr<SavedPart> part) {
  owner.dataflow.checkpoints->add(owner, owner.node, std::move(part));
}

void refuse_checkpoints(const Operator& owner, std::string_view reason) {
  if (is_saved(owner)) {
    fail_port(owner, fmt::format("cannot be part of a checkpoint: {}", reason));
  }
}

void refuse_type(const Operator& owner, std::string_view state, std::string_view type) {
  refuse_checkpoints(
      owner,
      fmt::format("its state \"{}\" holds {}. Only portable records are saved, with no const "
                  "field, bit-field or union; or a map, set, deque or list of such records",
                  state, type));
}

void fail_resume(const Operator& owner, std::string_view reason) {
  fail_port(owner, fmt::format("cannot go on from its checkpoint: {}", reason));
}

void want_checkpoint(const Operator& owner) { owner.dataflow.checkpoints->want(); }

std::uint64_t lineage_of(const Operator& owner) { return owner.dataflow.checkpoints->lineage(); }

SavedClock::SavedClock() : SavedPart("clock") { lasts = true; }

void SavedClock::save(Saving& saving) { saving.note.add(time); }

void SavedClock::restore(Notes& notes) {
  for (ByteReader& note : notes.by_worker) {
    time = std::max(time, note.number());
  }
}

}  // namespace millrace::detail
