// Who publishes and who subscribes. Seats change only under the control lock, in steps that are
// ordered so that `sweep` can finish the work of a program that was killed between any two.
#pragma once

#include "streams/file.hpp"

namespace millrace::detail::streams {

/// A seat, as the worker that took it tells the rest of its group.
struct Ticket {
  std::uint64_t inode = 0;
  std::uint64_t seat = 0;
  std::uint64_t era = 0;
  StreamStart start;       // A publisher's is where it resumes.
  Epoch whole_from = 0;    // Earlier subscribers had records of the times before.
  bool restarted = false;  // Another subscriber has read before it, and left.
  bool remade =
      false;  // It gets what a publisher kept for the subscriber of a stream that is gone.
  bool returned = false;  // It has the seat and the cursors of a predecessor that acknowledged.
};

/// Where a publisher that takes checkpoints stands.
struct Lineage {
  std::uint64_t origin = 0;
  std::uint64_t first_number = 0;  // Of the oldest batch that it still has.
  Epoch beyond = 0;                // After the time of every earlier one.
};

/// An open stream, and a seat in it. Its destructor gives the seat up.
class Membership {
 public:
  /// Takes a publisher's seat, and makes a lane for each of `workers`.
  Membership(std::string_view name, const Schema& schema, const PublishOptions& options,
             std::size_t workers, const Lineage& lineage = {});
  /// Takes a subscriber's seat. A null schema accepts any. One that takes checkpoints has a
  /// `token`.
  Membership(std::string_view name, const Schema* schema, const SubscribeOptions& options,
             std::uint32_t token = 0);
  /// Shares the seat that another worker of the group took, and still holds.
  Membership(std::string_view name, std::string_view group, const Ticket& ticket,
             std::size_t first_lock);
  Membership(Membership&&) noexcept = default;
  ~Membership() { leave(); }

  [[nodiscard]] StreamFile& file() const { return *file_; }
  [[nodiscard]] const Ticket& ticket() const { return ticket_; }
  void start_at(Epoch time) { ticket_.start = {time, time}; }
  /// The mappings stay.
  void leave() noexcept;

 private:
  void attach(std::string_view name, std::string_view group, Timeout timeout,
              FunctionRef<void()> take_seat);

  std::unique_ptr<StreamFile> file_;
  Ticket ticket_;
  std::optional<std::size_t> lock_;
};

/// Records the deaths and departures since the last sweep. Needs the control lock.
void sweep(StreamFile& file);

/// A subscriber that acknowledges is through with the stream, which no longer waits for its return.
void release_seat(std::string_view name, const SubscribeOptions& options, std::uint32_t token,
                  bool has_read_all);

// These need no lock, but are exact only under it.

/// Whether some seat is taken by a program that no longer holds it.
bool publisher_missing(const StreamFile& file);
bool subscriber_missing(const StreamFile& file);

/// A publisher's state as a sweep would leave it, and the first time that it has not completed.
struct Standing {
  std::uint32_t state = PublisherSeat::kVacant;
  Epoch frontier = 0;
};
Standing standing_of(StreamFile& file, std::size_t publisher);

/// The earliest time that publishers who are absent or dead may still send, if there are any.
std::optional<Epoch> awaited_time(const StreamFile& file);

/// Whether it has no use left: it has ended and been read, or never had a publisher.
bool spent(StreamFile& file);

/// Whether it is kept for a publisher that takes checkpoints, or a subscriber that acknowledges.
bool awaits_return(StreamFile& file);
/// Notes that the deaths so far have been reported to all who were waited for.
void note_death_reported(StreamFile& file);

}  // namespace millrace::detail::streams
