// Counts the words of text files, on as many threads or processes as the flags ask for.
#include <millrace/millrace.hpp>

#include <unistd.h>
#include <algorithm>
#include <cstdio>
#include <cstring>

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
      const auto total = files_.total_bytes();
      const std::string of = total ? " of " + std::to_string(*total >> 20) : "";
      std::fprintf(stderr, "\rread %s%s MiB", std::to_string(files_.bytes_read() >> 20).c_str(),
                   of.c_str());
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

void print(std::vector<Count> counts, std::size_t top) {
  const auto before = [](const Count& a, const Count& b) {
    return a.second != b.second ? a.second > b.second : a.first < b.first;
  };
  if (top < counts.size()) {
    std::nth_element(counts.begin(), counts.begin() + std::ptrdiff_t(top), counts.end(), before);
    counts.resize(top);
  }
  std::sort(counts.begin(), counts.end(), before);
  for (auto& [word, count] : counts) {
    const std::string rest = '\t' + std::to_string(count) + '\n';
    std::fwrite(word.data(), 1, word.size(), stdout);
    std::fwrite(rest.data(), 1, rest.size(), stdout);
  }
}

void run(const mr::Config& config) {
  std::vector<std::string> paths;
  std::size_t top = SIZE_MAX;
  for (auto word = config.arguments.begin(), end = config.arguments.end(); word != end; ++word) {
    if (*word == "--help" || *word == "-h") {
      std::printf("%s%s", kUsage, mr::Config::help().c_str());
      return;
    } else if (*word == "--top") {
      top = mr::parse_count("--top", word + 1 == end ? "" : *++word);
    } else if (word->starts_with("--top=")) {
      top = mr::parse_count("--top", word->substr(6));
    } else if (*word == "--") {
      paths.insert(paths.end(), word + 1, end);
      break;
    } else if (word->starts_with('-') && *word != "-") {
      throw mr::Error("unknown flag " + *word + ": see --help");
    } else {
      paths.push_back(*word);
    }
  }
  if (paths.empty()) {
    throw mr::Error("name at least one file, or - for standard input: see --help");
  }
  print(count_words(config, mr::TextFiles(paths)), top);
}

}  // namespace

int main(int argc, char** argv) try {
  run(mr::Config::from_args(argc, argv));
  if (std::ferror(stdout) != 0 || std::fclose(stdout) != 0) {
    throw mr::Error(std::string("cannot write the output: ") + std::strerror(errno));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "wordcount: %s\n", error.what());
  return 1;
}
