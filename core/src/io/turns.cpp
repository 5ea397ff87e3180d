#include <millrace/io/turns.hpp>

namespace millrace::detail {

void Place::write(ByteWriter& note) const {
  for (const std::uint64_t number : {file, part, offset, lines}) {
    note.add(number);
  }
}

Place Place::read(ByteReader& note) {
  return {note.number(), note.number(), note.number(), note.number()};
}

void Turns::save(ByteWriter& note, const Place& own, std::size_t index) const {
  own.write(note);
  note.add(index == 0 ? runs_.size() : 0);
  for (auto run = runs_.begin(); index == 0 && run != runs_.end(); ++run) {
    note.add(run->first);
    for (const Place& place : run->second) {
      place.write(note);
    }
  }
}

void Turns::restore(Notes& notes) {
  std::vector<Place> last;
  for (ByteReader& note : notes.by_worker) {
    last.push_back(Place::read(note));
    for (std::uint64_t runs = note.number(); runs != 0; --runs) {
      std::vector<Place> earlier;
      for (std::uint64_t workers = note.number(); workers != 0; --workers) {
        earlier.push_back(Place::read(note));
      }
      add_run(earlier);
    }
  }
  add_run(last);
}

void Turns::add_run(const std::vector<Place>& places) {
  std::vector<Place>& furthest = runs_.try_emplace(places.size(), places).first->second;
  std::ranges::transform(furthest, places, furthest.begin(), std::ranges::max);
  floor_ = std::max(floor_, std::ranges::min(furthest));
}

std::optional<Place> Turns::rest_of(std::uint64_t file, std::uint64_t part,
                                    FunctionRef<std::size_t(std::size_t)> owner) const {
  Place rest{file, part};
  for (const auto& [workers, places] : runs_) {
    rest = std::max(rest, places[owner(workers)]);
  }
  return rest.file == file && rest.part == part ? std::optional(rest) : std::nullopt;
}

}  // namespace millrace::detail
