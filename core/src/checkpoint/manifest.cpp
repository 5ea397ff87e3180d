#include <millrace/checkpoint/manifest.hpp>
#include <millrace/containers/hash.hpp>
#include <millrace/io/disk.hpp>
#include <millrace/simd/bytes.hpp>

#include <fmt/core.h>
#include <charconv>

namespace millrace::detail {
namespace {

constexpr std::string_view kManifestMagic = "\x89MCP\r\n\x1a\n";
constexpr std::uint64_t kManifestVersion = 1;

/// The numbers in the names of a folder that are `prefix` and then numbers with dashes between.
std::vector<std::vector<std::uint64_t>> numbered(const std::string& folder, std::string_view prefix,
                                                 std::size_t count) {
  std::vector<std::vector<std::uint64_t>> found;
  for (const std::string& name : Disk::list(folder)) {
    std::vector<std::uint64_t> numbers(count);
    std::string again(prefix);
    for (std::uint64_t& number : numbers) {
      const std::size_t at = std::min(again.size() + 1, name.size());
      std::from_chars(name.data() + at, name.data() + name.size(), number);
      again += fmt::format("-{}", number);
    }
    if (again == name) {
      found.push_back(numbers);
    }
  }
  std::ranges::sort(found);
  return found;
}

std::string read_whole(const std::string& path) {
  std::string bytes;
  for (std::size_t filled = 0; filled == bytes.size();) {
    bytes.resize(2 * filled + 4096);
    filled += Disk::read(path, filled, std::span(bytes).subspan(filled));
    if (filled != bytes.size()) {
      return bytes.substr(0, filled);
    }
  }
  return bytes;
}

Manifest::Part read_part(ByteReader& from) {
  Manifest::Part part;
  part.owner = from.text();
  part.name = from.text();
  part.settings = from.text();
  part.spread = static_cast<Spread>(from.number() % 4);
  for (std::uint64_t left = from.number(); left != 0; --left) {
    const std::string_view text = from.text();
    part.series.emplace_back(text, from.text());
  }
  return part;
}

}  // namespace

DamagedCheckpoint::DamagedCheckpoint(const std::string& path, std::string_view problem)
    : Error(fmt::format("{} is damaged: {}", path, problem)) {}

std::string manifest_path(const std::string& folder, std::uint64_t number) {
  return fmt::format("{}/checkpoint-{}", folder, number);
}

std::string log_path(const std::string& folder, std::uint64_t log, std::size_t worker) {
  return fmt::format("{}/log-{}-{}", folder, log, worker);
}

std::vector<std::uint64_t> list_checkpoints(const std::string& folder) {
  std::vector<std::uint64_t> numbers;
  for (const auto& found : numbered(folder, "checkpoint", 1)) {
    numbers.insert(numbers.begin(), found[0]);
  }
  return numbers;
}

std::vector<std::string> list_dataflows(const std::string& folder) {
  std::vector<std::string> folders;
  for (const auto& found : numbered(folder, "dataflow", 2)) {
    folders.push_back(fmt::format("{}/dataflow-{}-{}", folder, found[0], found[1]));
  }
  return folders;
}

void Manifest::Worker::write(ByteWriter& to) const {
  for (const std::uint64_t own :
       {log, log_bytes, sections_at, doubtful_bytes, std::uint64_t{shares.size()}}) {
    to.add(own);
  }
  for (const Share& share : shares) {
    to.add(share.records);
    to.add(share.bytes);
    to.add(share.note);
  }
}

Manifest::Worker Manifest::Worker::read(ByteReader& from) {
  Worker worker{from.number(), from.number(), from.number(), from.number()};
  for (std::uint64_t left = from.number(); left != 0; --left) {
    worker.shares.push_back({from.number(), from.number(), std::string(from.text())});
  }
  return worker;
}

std::string Manifest::bytes() const {
  ByteWriter to{std::string(kManifestMagic)};
  for (const std::uint64_t own :
       {kManifestVersion, number, lineage, unix_ms, std::uint64_t{finished}}) {
    to.add(own);
  }
  to.add(dataflow);
  to.add(graph.size());
  for (const std::string& line : graph) {
    to.add(line);
  }
  to.add(parts.size());
  for (const Part& part : parts) {
    to.add(part.owner);
    to.add(part.name);
    to.add(part.settings);
    to.add(static_cast<std::uint64_t>(part.spread));
    to.add(part.series.size());
    for (const auto& [text, names] : part.series) {
      to.add(text);
      to.add(names);
    }
  }
  to.add(workers.size());
  for (const Worker& worker : workers) {
    worker.write(to);
  }
  to.add(hash_bytes(to.bytes.data(), to.bytes.size()));
  return to.bytes;
}

Manifest Manifest::read(const std::string& folder, std::uint64_t number) {
  const std::string path = manifest_path(folder, number);
  const std::string bytes = read_whole(path);
  const std::size_t covered = bytes.size() - sizeof(std::uint64_t);
  if (bytes.size() < 3 * sizeof(std::uint64_t) || !bytes.starts_with(kManifestMagic) ||
      hash_bytes(bytes.data(), covered) != load<std::uint64_t>(&bytes[covered])) {
    throw DamagedCheckpoint(path, "it does not match its checksum");
  }
  ByteReader from(std::string_view(bytes).substr(0, covered).substr(kManifestMagic.size()));
  if (const std::uint64_t version = from.number(); version != kManifestVersion) {
    fail(fmt::format("{} has version {}, and this millrace reads only version {}", path, version,
                     kManifestVersion));
  }
  Manifest manifest{from.number(), from.number(), from.number(), from.number() != 0,
                    std::string(from.text())};
  for (std::uint64_t left = from.number(); left != 0; --left) {
    manifest.graph.emplace_back(from.text());
  }
  for (std::uint64_t left = from.number(); left != 0; --left) {
    manifest.parts.push_back(read_part(from));
  }
  for (std::uint64_t left = from.number(); left != 0; --left) {
    manifest.workers.push_back(Worker::read(from));
  }
  const auto has_all_parts = [&](const Worker& own) {
    return own.shares.size() == manifest.parts.size();
  };
  if (manifest.number != number || manifest.workers.empty() ||
      !std::ranges::all_of(manifest.workers, has_all_parts)) {
    throw DamagedCheckpoint(path, "it is not the checkpoint that its name says");
  }
  return manifest;
}

}  // namespace millrace::detail
