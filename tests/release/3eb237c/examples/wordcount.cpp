// Counts the words of text files, on as many threads or processes as the flags ask for.
#include <millrace/millrace.hpp>

#include <unistd.h>
#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace mr = millrace;

namespace {

constexpr const char* kUsage = R"(usage: wordcount [runtime flags] [--top N] FILE...

Prints each word, a tab and its count, by falling count and then by bytes.
Words are split on ASCII white space. The file - is standard input.

  --top N                print only the first N lines
)";

/// One line on standard error, if that is a terminal and the run is not over at once.
class Progress {
 public:
  explicit Progress(const mr::TextFiles& files) : files_(files) {}
  ~Progress() { std::fputs(terminal_ ? "\r\033[K" : "", stderr); }

  void show() {
    if (terminal_ && mr::Clock::now() >= due_) {
      due_ = mr::Clock::now() + std::chrono::milliseconds(200);
      std::fprintf(stderr, "\rread %" PRIu64, files_.bytes_read() >> 20);
      if (const auto total = files_.total_bytes()) {
        std::fprintf(stderr, " of %" PRIu64, *total >> 20);
      }
      std::fputs(" MiB", stderr);
    }
  }

 private:
  const mr::TextFiles& files_;
  bool terminal_ = ::isatty(STDERR_FILENO) != 0;
  mr::Clock::time_point due_ = mr::Clock::now() + std::chrono::milliseconds(500);
};

using Count = std::pair<std::string, std::uint64_t>;

std::vector<Count> count_words(const mr::Config& config, const mr::TextFiles& files) {
  Progress progress(files);
  return mr::collect(config, [&](mr::Scope<>& scope) {
    return scope.read_pieces(files)
        .flat_map<std::string>([&, reports = scope.index() == 0](std::string_view text, auto& out) {
          mr::split_words(text, [&](std::string_view word) { out.give(word); });
          if (reports) {
            progress.show();
          }
        })
        .by_key()
        .count();
  });
}

void print(const std::vector<Count>& counts, std::size_t top) {
  struct Row {
    std::string_view word;
    std::uint64_t count;
    bool operator<(const Row& other) const {
      return count != other.count ? count > other.count : word < other.word;
    }
  };
  std::vector<Row> rows(counts.size());
  std::transform(counts.begin(), counts.end(), rows.begin(),
                 [](const Count& count) { return Row{count.first, count.second}; });
  const std::span shown(rows.data(), std::min(top, rows.size()));
  std::nth_element(rows.data(), rows.data() + shown.size(), rows.data() + rows.size());
  std::sort(shown.data(), shown.data() + shown.size());
  for (const auto& [word, count] : shown) {
    std::fwrite(word.data(), 1, word.size(), stdout);
    std::printf("\t%" PRIu64 "\n", count);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const auto config = mr::Config::from_args(argc, argv, kUsage);
  const std::size_t top = config.number("--top").value_or(SIZE_MAX);
  if (config.arguments.empty()) {
    throw mr::UsageError("name at least one file, or - for standard input: see --help");
  }
  print(count_words(config, mr::TextFiles(config.arguments)), top);
  if (std::ferror(stdout) != 0 || std::fclose(stdout) != 0) {
    std::perror("wordcount: cannot write the output");
    return 1;
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "wordcount: %s\n", error.what());
  return dynamic_cast<const mr::UsageError*>(&error) != nullptr ? 2 : 1;
}
