#include "scratch.hpp"

#include <sys/stat.h>
#include <random>
#include <thread>

namespace text_test {
using namespace support;
using namespace std::string_literals;

enum class As : std::uint8_t { lines, numbered, words };

/// Everything that the workers read, sorted. A line that says "bad" fails.
Strings read_all(const mr::Config& config, const mr::TextFiles& files, As as = As::lines) {
  return merged(mr::execute(config, [&](mr::Worker& worker) {
    Strings seen;
    const auto keep = [&](std::string_view text) { seen.emplace_back(text); };
    const auto numbered = [](const mr::Line& line, auto& out) {
      if (line.text().starts_with("bad")) {
        line.fail("this will not do");
      }
      expect(line.first() == (line.number() == 1));
      out.give(std::to_string(line.file()) + ':' + std::to_string(line.number()) + ':' +
               std::string(line.text()));
    };
    auto flow = worker.dataflow("read", [&](mr::Scope<>& scope) {
      if (as == As::words) {
        scope.read_pieces(files).inspect(
            [&](std::string_view text) { mr::split_words(text, keep); });
      } else {
        (as == As::lines ? scope.read_lines(files)
                         : scope.parse_lines<std::string>(files, numbered))
            .inspect(keep);
      }
    });
    flow.wait();
    return seen;
  }));
}

Strings words_of(const std::string& text) {
  std::istringstream in(text);
  return {std::istream_iterator<std::string>(in), {}};
}

Strings numbered_lines_of(const std::string& text) {
  Strings lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) {
    line.resize(line.size() - (line.ends_with('\r') ? 1 : 0));
    lines.push_back("0:" + std::to_string(lines.size() + 1) + ':' + line);
  }
  return sorted(lines);
}

std::string random_text(std::size_t bytes, std::string_view alphabet, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string text(bytes, ' ');
  for (char& byte : text) {
    byte = alphabet[random() % alphabet.size()];
  }
  return text;
}

TEST_CASE("words are split as a C++ stream splits them") {
  std::string every_byte(256, ' ');
  std::iota(every_byte.begin(), every_byte.end(), '\0');
  for (const std::string& alphabet :
       {"a "s, "abcdefg \t\n\v\f\r"s, std::string(1500, 'x') + ' ', every_byte}) {
    for (const std::size_t bytes : {0, 1, 63, 64, 65, 1023, 1024, 1025, 2048, 5000}) {
      const std::string text = random_text(bytes, alphabet, bytes);
      Strings words;
      mr::split_words(text, [&](std::string_view word) { words.emplace_back(word); });
      CHECK(words == words_of(text));
    }
  }
  std::string densest;
  for (int i = 0; i < 2000; ++i) {
    densest += "a ";
  }
  std::size_t count = 0;
  mr::split_words(densest, [&](std::string_view word) { count += word == "a" ? 1 : 0; });
  CHECK(count == 2000);
}

TEST_CASE("each line and word is read once wherever the parts are cut") {
  const Scratch scratch;
  const std::size_t part_bytes = GENERATE(1, 2, 3, 7, 64);
  const std::string text = "\n" + random_text(600, "abc \r\n", part_bytes);
  const mr::TextFiles files({scratch.write("text", "\xEF\xBB\xBF" + text)},
                            {.part_bytes = part_bytes});
  CHECK(read_all(group(3), files, As::numbered) == numbered_lines_of(text));
  CHECK(files.bytes_read() == text.size() + 3);
  CHECK(read_all(group(2), files, As::words) == sorted(words_of(text)));
}

TEST_CASE("lines and words longer than a buffer and a part are read whole") {
  const mr::Config config = each_group();
  const Scratch scratch;
  const std::string text = "first\n" + std::string(150'000, 'x') + " y\n" +
                           random_text(120'000, std::string(200, 'a') + " \n", 1) + "\nlast";
  const mr::TextFiles files({scratch.write("text", text)}, {.part_bytes = 50'000});
  CHECK(read_all(config, files, As::numbered) == numbered_lines_of(text));
  CHECK(files.total_bytes() == text.size());
  CHECK(files.bytes_read() == text.size());
  CHECK(read_all(config, files, As::words) == sorted(words_of(text)));
}

TEST_CASE("every worker reads a share of one long line in small pieces") {
  const Scratch scratch;
  const mr::TextFiles files({scratch.write("line", random_text(600'000, "abcd ", 1))},
                            {.part_bytes = 100'000});
  const auto shares = mr::execute(group(3), [&](mr::Worker& worker) {
    std::size_t bytes = 0;
    worker
        .dataflow("read",
                  [&](mr::Scope<>& scope) {
                    scope.read_pieces(files).inspect([&](std::string_view piece) {
                      expect(piece.size() < mr::kBufferBytes);
                      bytes += piece.size();
                    });
                  })
        .wait();
    return bytes;
  });
  CHECK(sum(shares) == 600'000);
  CHECK(*std::min_element(shares.begin(), shares.end()) > 199'000);
}

TEST_CASE("a reader stops while its consumer takes nothing") {
  const Scratch scratch;
  const mr::TextFiles files({scratch.write("text", random_text(2 << 20, "abcdefg\n", 1))});
  mr::execute(group(1), [&](mr::Worker& worker) {
    bool open = false;
    auto flow = worker.dataflow("read", [&](mr::Scope<>& scope) {
      scope.read_pieces(files).sink("Slow", [&](auto& input) {
        while (open && input.next()) {
        }
        input.activator().activate();
      });
    });
    for (int i = 0; i < 1000; ++i) {
      worker.step();
    }
    expect(files.bytes_read() > 0 && files.bytes_read() < 1 << 19);
    open = true;
  });
  CHECK(files.bytes_read() == 2 << 20);
}

TEST_CASE("many files with all kinds of endings are read as their lines") {
  const mr::Config config = each_group();
  const Scratch scratch;
  const mr::TextFiles files(
      {scratch.write("crlf", "a\r\n\r\nb\r\n"), scratch.write("empty", ""),
       scratch.write("mark", "\xEF\xBB\xBF"), scratch.write("open", "\xEF\xBB\xBFg"),
       scratch.write("cr", "c\rd\r"), scratch.write("zero", "e\0f\nh i\n"s), scratch.path("open")},
      {.part_bytes = GENERATE(std::size_t{2}, std::size_t{100})});
  CHECK(read_all(config, files, As::numbered) == Strings{"0:1:a", "0:2:", "0:3:b", "3:1:g", "4:1:c",
                                                         "4:2:d", "5:1:e\0f"s, "5:2:h i", "6:1:g"});
}

TEST_CASE("a file that reports no size is read to its end") {
  std::string expected;
  std::getline(std::ifstream("/proc/version"), expected);
  CHECK(read_all(group(2), mr::TextFiles({"/proc/version", "/dev/null"})) == Strings{expected});
}

TEST_CASE("a pipe is read once however often it is named") {
  const mr::Config config = each_group();
  Pipe pipe;
  pipe.write("\xEF\xBB\xBFone two\r\nthree");
  pipe.close(1);
  ::dup2(pipe.ends[0], STDIN_FILENO);
  const mr::TextFiles files({"-", pipe.path(0), "-"});
  CHECK_FALSE(files.total_bytes());
  CHECK(read_all(config, files, As::words) == Strings{"one", "three", "two"});
}

TEST_CASE("a redirected file is read from where it stands") {
  const Scratch scratch;
  std::FILE* file = std::fopen(scratch.write("text", "header\na\nb\nc\n").c_str(), "r");
  ::lseek(::fileno(file), 7, SEEK_SET);
  const mr::TextFiles files({"/dev/fd/" + std::to_string(::fileno(file))}, {.part_bytes = 2});
  CHECK(read_all(group(2), files, As::numbered) == Strings{"0:1:a", "0:2:b", "0:3:c"});
  std::fclose(file);
}

TEST_CASE("a named pipe whose writer comes late and writes byte by byte loses nothing") {
  const Scratch scratch;
  REQUIRE(::mkfifo(scratch.path("pipe").c_str(), 0600) == 0);
  const mr::TextFiles files({scratch.path("pipe")});
  const std::jthread writer([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    std::ofstream out(scratch.path("pipe"));
    U64 written = 0;
    for (const char byte : "\xEF\xBB\xBFx\r\ny\nz"s) {
      out << byte << std::flush;
      for (++written; files.bytes_read() < written;) {
        std::this_thread::yield();
      }
    }
  });
  CHECK(read_all(group(2), files, As::numbered) == Strings{"0:1:x", "0:2:y", "0:3:z"});
}

TEST_CASE("a bad line is named by its file and number") {
  const mr::Config config = each_group();
  const Scratch scratch;
  const std::string path = scratch.write("text", std::string(776, '\n') + "bad\x1B\n\n");
  const mr::TextFiles files({scratch.write("fine", "x\n"), path}, {.part_bytes = 100});
  CHECK_THAT(error_of([&] { read_all(config, files, As::numbered); }),
             says(path + ":777: this will not do: 'bad\\x1B'"));
}

std::string encoded(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST_CASE("UTF-16 is refused with or without a mark in files and pipes") {
  const Scratch scratch;
  const bool big_endian = GENERATE(false, true);
  for (const std::u16string_view text :
       {u"\uFEFF日本", u"one two\n", u"word", u"hi\n", u"\uFEFFодин два три\r\n"}) {
    const std::string bytes = encoded(text, big_endian);
    CHECK_THAT(error_of([&] { mr::TextFiles({scratch.write("wide", bytes)}); }),
               says("wide is UTF-16"));
    Pipe pipe;
    pipe.write(bytes);
    pipe.close(1);
    CHECK_THAT(error_of([&] { read_all(group(1), mr::TextFiles({pipe.path(0)})); }),
               says("UTF-16"));
  }
}

TEST_CASE("what cannot be read is refused with its cause") {
  const Scratch scratch;
  const auto refusal = [](const std::string& path, mr::TextOptions options = {}) {
    return error_of([&] { read_all(group(2), mr::TextFiles({path}, options)); });
  };
  CHECK_THAT(refusal(scratch.path("absent")), says("absent: No such file"));
  CHECK_THAT(refusal(scratch.path("")), says("is a directory"));
  CHECK_THAT(refusal("/dev/fd/987"), says("Bad file descriptor"));
  CHECK_THAT(refusal(scratch.write("z", "\x1F\x8B\x08")), says("gzip -dc"));
  CHECK_THAT(refusal(scratch.write("p", "PAR1\x15\0\x15\n\0\x15\n\0"s)),
             says("p is a Parquet file"));
  CHECK_THAT(refusal(scratch.write("b", "BZh91AY&SY")), says("bzip2 -dc"));
  CHECK(refusal(scratch.write("genes", "PAR1 PAR2\n")).empty());
  CHECK_THAT(refusal(scratch.write("wide", "a\0\0\0\n\0\0\0"s)), says("UTF-32LE"));
  CHECK_THAT(refusal(scratch.write("long", "abc\r\nabcd\n"), {.longest_bytes = 3}),
             says("long:2: a line is longer than the limit of 3 bytes"));
  CHECK_THAT(refusal("/dev/zero", {.longest_bytes = 100'000}), says(":1: a line is longer"));
  CHECK_THAT(refusal("/dev/null", {.part_bytes = 0}), says("part_bytes"));

  const mr::TextFiles files({scratch.write("cut", "a\nb\nc\n")}, {.part_bytes = 2});
  scratch.write("cut", "a\n");
  CHECK_THAT(error_of([&] { read_all(group(2), files); }), says("cut became shorter"));
}

}  // namespace text_test
