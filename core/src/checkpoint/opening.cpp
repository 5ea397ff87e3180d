#include "checkpoint/opening.hpp"

#include <millrace/dataflow/worker_core.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <filesystem>
#include <random>
#include <thread>

namespace millrace::detail {
namespace {

// The bytes of the lock file. Every worker holds the second, so that a program's last process has
// gone before its successor touches a file.
constexpr off_t kLeaderByte = 0;
constexpr off_t kWorkersByte = 1;
// How long the processes of a program that was killed may take to go.
constexpr auto kLockPatience = std::chrono::seconds(2);

void lock_byte(const OpenFile& file, off_t byte, short type, const std::string& folder) {
  struct flock wanted{.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  for (const auto deadline = Clock::now() + kLockPatience;
       ::fcntl(file.get(), F_OFD_SETLK, &wanted) != 0;) {
    if (errno != EAGAIN && errno != EACCES) {
      fail_errno("cannot lock the checkpoint folder " + folder);
    }
    if (Clock::now() >= deadline) {
      fail(
          fmt::format("another program uses the checkpoint folder {}: each needs its own", folder));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void make_durable_folder(Disk& disk, const std::filesystem::path& folder) {
  std::error_code ignored;  // Making the folder then fails.
  if (const auto above = folder.parent_path();
      !above.empty() && !std::filesystem::exists(above, ignored)) {
    make_durable_folder(disk, above);
  }
  // A predecessor may have been killed between these two.
  disk.make_folder(folder);
  disk.sync(folder_of(folder));
}

void take_lock(const CheckpointOptions& options, bool leads, OpenFile& lock) {
  if (lock.get() >= 0) {
    return;
  }
  if (leads) {
    make_durable_folder(*options.disk, options.folder);
  }
  const std::string path = options.folder + "/lock";
  OpenFile file(open_file(path.c_str(), O_RDWR | (leads ? O_CREAT : 0), 0666));
  if (file.get() < 0) {
    fail_errno(fmt::format("cannot use the checkpoint folder {}{}", options.folder,
                           leads ? "" : ", which all workers must share"));
  }
  if (leads) {
    lock_byte(file, kLeaderByte, F_WRLCK, options.folder);
    lock_byte(file, kWorkersByte, F_WRLCK, options.folder);
  }
  lock_byte(file, kWorkersByte, F_RDLCK, options.folder);
  lock = std::move(file);
}

/// The leader's side.
class Election {
 public:
  Election(const CheckpointOptions& options, std::string folder, Letterbox& letters,
           std::size_t peers)
      : folder_(std::move(folder)), letters_(letters), peers_(peers) {
    make_durable_folder(*options.disk, folder_);
    numbers_ = list_checkpoints(folder_);
    const auto is_log = [](const std::string& name) {
      return name.starts_with("log-") && !name.starts_with("log-1-");
    };
    if (numbers_.empty() && std::ranges::any_of(Disk::list(folder_), is_log)) {
      fail(
          fmt::format("{} has saved state but no checkpoint file: restore that, or remove {} to "
                      "start afresh",
                      folder_, options.folder));
    }
    if (numbers_.empty()) {
      std::random_device device;
      start(0, std::uint64_t{device()} << 32 | device() | 1);
    } else {
      // Its predecessor may have been killed before that name was durable.
      options.disk->sync(folder_);
      letters_.to_all({.subject = Subject::verify, .value = numbers_[0]});
    }
  }

  void hear_answers() {
    for (; !started_ && !letters_.replies.empty(); letters_.replies.pop_front()) {
      problem_ = problem_.empty() ? letters_.replies.front().text : problem_;
      if (++answers_ == peers_) {
        answers_ = 0;
        judge();
      }
    }
  }

 private:
  void judge() {
    if (problem_.empty()) {
      return start(numbers_[tried_], 0);
    }
    damage_ = damage_.empty() ? problem_ : damage_;
    if (++tried_ == std::min<std::size_t>(numbers_.size(), 2)) {
      fail(
          fmt::format("{}. There is no whole checkpoint to go on from: restore the folder from a "
                      "backup, or remove it to start afresh",
                      damage_));
    }
    problem_.clear();
    letters_.to_all({.subject = Subject::verify, .value = numbers_[tried_]});
  }

  void start(std::uint64_t number, std::uint64_t lineage) {
    ByteWriter more;
    more.add(numbers_.empty() ? 1 : numbers_[0] + 1);
    more.add(lineage);
    more.add(damage_);
    letters_.to_all({.subject = Subject::start, .value = number, .text = more.bytes});
    started_ = true;
  }

  std::string folder_;
  Letterbox& letters_;
  std::size_t peers_;
  std::vector<std::uint64_t> numbers_;
  std::size_t tried_ = 0;
  std::size_t answers_ = 0;
  std::string problem_;
  std::string damage_;
  bool started_ = false;
};

std::string damage_in_share(Opening& opening, std::uint64_t number, const Scheduler& scheduler) {
  try {
    const Manifest& manifest = opening.resumed.emplace(Manifest::read(opening.folder, number));
    for (std::size_t worker = scheduler.index(); worker < manifest.workers.size();
         worker += scheduler.peers()) {
      verify_log(opening.folder, manifest, worker);
    }
  } catch (const DamagedCheckpoint& damage) {
    return damage.what();
  }
  return {};
}

}  // namespace

Opening open_checkpoints(WorkerCore& worker, const CheckpointOptions& options, std::size_t dataflow,
                         Letterbox& letters, OpenFile& lock) {
  Opening opening{fmt::format("{}/dataflow-{}-{}", options.folder, options.run, dataflow)};
  std::optional<Election> election;
  if (worker.scheduler.index() == 0) {
    take_lock(options, true, lock);
    election.emplace(options, opening.folder, letters, worker.scheduler.peers());
    worker.scheduler.fabric().flush();
  }
  for (;;) {
    worker.run_until([&] { return !letters.orders.empty() || !letters.replies.empty(); });
    if (election) {
      election->hear_answers();
    }
    if (letters.orders.empty()) {
      continue;
    }
    const Letter order = std::move(letters.orders.front());
    letters.orders.pop_front();
    take_lock(options, false, lock);
    if (order.subject == Subject::start) {
      ByteReader more(order.text);
      opening.next_number = more.number();
      opening.lineage = more.number() | (opening.resumed ? opening.resumed->lineage : 0);
      opening.damage = more.text();
      worker.scheduler.fabric().flush();
      return opening;
    }
    letters.to_leader({.text = damage_in_share(opening, order.value, worker.scheduler)});
  }
}

}  // namespace millrace::detail
