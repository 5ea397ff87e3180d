#include <millrace/dataflow/dataflow.hpp>
#include <millrace/io/text_places.hpp>

#include <fmt/core.h>

namespace millrace::detail {

TextPlaces::TextPlaces(const Operator& owner, const TextPlan& plan, bool follows)
    : owner_(owner), plan_(plan), follows_(follows), index_(owner.dataflow.fabric().index()) {
  for (const TextFile& file : plan.files) {
    if (!file.sized || (file.kind == TextFile::Kind::stream && file.name.starts_with("/proc/"))) {
      refuse_checkpoints(owner, fmt::format("{} is a pipe or the like, which cannot be read again "
                                            "after a crash. Write it to a file, and follow that",
                                            file.name));
    }
  }
}

void TextPlaces::save(ByteWriter& note, const Place& own, const FileInOrder* reading) {
  if (follows_) {
    if (reading != nullptr) {
      followed_ = own;
      identity_ = reading->identity(own.offset);
    }
    followed_.write(note);
    note.add(identity_.inode);
    note.add(identity_.hash);
    note.add(first_own_part(plan_, 0, index_, owner_.dataflow.fabric().peers()));
    return;
  }
  note.add(index_ == 0 ? plan_.files.size() : 0);
  for (std::size_t i = 0; index_ == 0 && i < plan_.files.size(); ++i) {
    note.add(plan_.files[i].size);
    note.add(plan_.files[i].stamp);
  }
  turns_.save(note, own, index_);
}

void TextPlaces::restore(Notes& notes) {
  for (ByteReader& note : notes.by_worker) {
    if (follows_) {
      const Place place = Place::read(note);
      const FileInOrder::Identity identity{note.number(), note.number()};
      if (note.number() == 0) {
        followed_ = place;
        identity_ = identity;
      }
      continue;
    }
    const std::uint64_t files = note.number();
    if (&note == notes.by_worker.data() && files != plan_.files.size()) {
      fail_resume(owner_,
                  fmt::format("it read {} files then, and has {} now", files, plan_.files.size()));
    }
    for (std::size_t i = 0; i < files; ++i) {
      const TextFile& file = plan_.files[i];
      const std::uint64_t size = note.number();
      if (note.number() != file.stamp || size != file.size) {
        fail_resume(owner_,
                    fmt::format("{} has changed since: {}. Name the same files in the same order, "
                                "as they were, or remove "
                                "the checkpoint folder to start afresh",
                                file.name,
                                size != file.size
                                    ? fmt::format("it had {} bytes, and has {}", size, file.size)
                                    : "its start or its time of modification differs"));
      }
    }
  }
  if (!follows_) {
    turns_.restore(notes);
  }
}

std::optional<Place> TextPlaces::rest_of(std::uint64_t file, std::uint64_t part) const {
  if (follows_) {
    return followed_;
  }
  return turns_.rest_of(file, part, [&](std::size_t workers) {
    return (part + workers - first_own_part(plan_, file, 0, workers)) % workers;
  });
}

void TextPlaces::find_followed(FileInOrder& file) const {
  if (identity_.inode != 0 && !file.find_again(identity_, followed_.offset)) {
    fail_resume(owner_, fmt::format("{} has changed since: what it had read up to byte {} is no "
                                    "longer there, nor in a renamed file beside it. Put a copy of "
                                    "the old file under that name, with the newer lines after it",
                                    plan_.files[0].name, followed_.offset));
  }
}

}  // namespace millrace::detail
