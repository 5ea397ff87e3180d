// What an operator gives to a checkpoint, and gets back from one. It belongs to its worker's
// thread.
//
// A part has two places to write to. Its *note* is a few bytes that every worker gets back, such as
// a source's position. Its *series* are records in its worker's log, which only grows. Those belong
// to *sections*, one for each table or list. A section that is continued needs only what has
// changed, and one that a checkpoint does not mention is gone.
//
// A part is saved while nothing is in flight, no operator has work left, and all workers see the
// same frontiers. It is restored before any operator has run.
#pragma once

#include <millrace/containers/filler.hpp>
#include <millrace/containers/schema.hpp>
#include <millrace/dataflow/operator.hpp>

namespace millrace::detail {

/// Builds a note, or any other run of numbers and texts.
class ByteWriter {
 public:
  void add(std::uint64_t number);
  void add(std::string_view text);
  void add(std::span<const std::byte> bytes);

  std::string bytes;
};

/// Reads one back, and throws `Error` past its end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t number();
  std::string_view text();
  [[nodiscard]] bool empty() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

/// One part's notes, from each worker that wrote the checkpoint.
struct Notes {
  /// Whether as many workers run now.
  [[nodiscard]] bool same_workers() const { return by_worker.size() == peers; }

  std::vector<ByteReader> by_worker;
  std::size_t index;  // Of this worker.
  std::size_t peers;
};

/// Which worker gets a saved record, when their number has changed.
enum class Spread : std::uint8_t {
  by_key,      // The one that an exchange would send its key to.
  anywhere,    // Any one.
  everywhere,  // Worker 0 saves it, and all get it.
  same_worker  // None: the number cannot change while there is such a record.
};

/// One worker's share of a checkpoint, while it is made.
class Saving {
 public:
  /// Has the records that follow go to that series and section. Returns false if the section is
  /// new, and so needs all `records`; `section` then has its number.
  virtual bool continues(std::uint64_t& section, std::uint32_t series, std::size_t records) = 0;
  virtual void write(const RawBatch& batch) = 0;
  /// Takes back the section's records that were saved under these numbers.
  virtual void erase(std::span<const std::uint32_t> numbers) = 0;
  /// That file is made durable before the checkpoint counts.
  virtual void sync(const std::string& path) = 0;

  /// For `append`.
  struct Renew {
    Saving& saving;
    FillerCore& filler;
    void operator()(const std::size_t* need) const { saving.renew(filler, need); }
  };
  void renew(FillerCore& filler, const std::size_t* need);
  void flush(FillerCore& filler);

  Pool* pool = nullptr;
  ByteWriter note;
  /// These come back with the records that follow.
  std::span<const std::byte> time;
  std::uint32_t tag = 0;

 protected:
  ~Saving() = default;
};

/// Saved records that come back, in the order in which their worker wrote them.
struct Piece {
  /// Whether a key with that hash is this worker's.
  [[nodiscard]] bool owns(std::uint64_t hash) const { return !filters || hash % peers == index; }
  /// Whether this worker stands in for the one that wrote it.
  [[nodiscard]] bool inherited() const { return worker % peers == index; }
  /// Where the section's record that was saved under `number` is now: at first all ones.
  [[nodiscard]] std::uint32_t& place_of(std::uint32_t number) const;

  std::uint32_t series = 0;
  std::uint32_t tag = 0;
  std::span<const std::byte> time;
  Sealed batch;
  std::span<const std::uint32_t> erased;  // In place of a batch: places that are taken back.
  std::size_t worker = 0;
  std::size_t index = 0;
  std::size_t peers = 1;
  bool filters = false;
  Vec<std::uint32_t>* places = nullptr;
  /// Not zero if this worker may go on in that section. What then holds exactly its records says so
  /// in `continued`, and need save only its changes.
  std::uint64_t section = 0;
  bool* continued = nullptr;
};

class SavedPart {
 public:
  explicit SavedPart(std::string_view own_name);
  SavedPart(const SavedPart&) = delete;
  SavedPart& operator=(const SavedPart&) = delete;
  virtual ~SavedPart();

  virtual void save(Saving& saving) = 0;
  virtual void load(const Piece& piece);
  /// After all pieces. It is not called on a first run.
  virtual void restore(Notes& notes);
  /// There is a checkpoint to come back to, so it may touch what lies outside the program.
  virtual void begin();
  /// What it saved last is durable. After the `last` checkpoint, the dataflow ends.
  virtual void committed(bool last);
  /// Sources stop, or go on.
  virtual void pause(bool paused);
  /// False while it waits for something that comes by itself.
  [[nodiscard]] virtual bool settled() const;
  /// Changes when it has news that neither a queue nor a frontier shows.
  [[nodiscard]] virtual std::uint64_t progress() const;
  /// True while a checkpoint would only add to a backlog. Only worker 0 is asked.
  [[nodiscard]] virtual bool defers() const;

  // For an input, whose program can most easily go on from the start of a time.

  /// The first time that it has sent nothing at, if it is an input whose times are numbers.
  [[nodiscard]] virtual std::optional<Word> unused_time() const;
  /// It passes on only the records before `time`. Returns whether it has no more of those.
  virtual bool stop_at(Word time);

  std::string name;
  std::string settings;  // They must be the same after a restart.
  std::vector<Schema> series;
  Spread spread = Spread::by_key;
  bool lasts = false;        // It is saved after its operator has finished too.
  bool irrevocable = false;  // Other programs act on its checkpoints.
};

/// Whether the operator's dataflow takes checkpoints.
bool is_saved(const Operator& owner);
/// Adds a part to them.
void add_part(Operator& owner, std::shared_ptr<SavedPart> part);
/// Throws an `Error` that names the operator, if its dataflow takes checkpoints.
void refuse_checkpoints(const Operator& owner, std::string_view reason);
/// The same for a state, or for records, of a type that is not portable.
void refuse_type(const Operator& owner, std::string_view state, std::string_view type);
/// Throws an `Error` that says why the operator cannot go on from its checkpoint.
[[noreturn]] void fail_resume(const Operator& owner, std::string_view reason);
/// Asks for a checkpoint now.
void want_checkpoint(const Operator& owner);
/// A number that all checkpoints since the first run share. It is known from `begin` on.
std::uint64_t lineage_of(const Operator& owner);

/// The latest time that a clock had reached on any worker.
class SavedClock final : public SavedPart {
 public:
  SavedClock();
  void save(Saving& saving) override;
  void restore(Notes& notes) override;

  Word time = 0;
};

}  // namespace millrace::detail
