#include "support/catch.hpp"
#include "support/shell.hpp"

#include <algorithm>
#include <map>
#include <random>

namespace wordcount_test {
using support::says;

TEST_CASE("wordcount orders by falling count and then by bytes") {
  const support::Shell shell;
  shell.write("a.txt", "\xEF\xBB\xBFz b\r\n\xC3\xA9\tb  Z\v\fz");
  shell.write("-b", "b\n");
  shell.write("empty", "");
  CHECK(shell.run("wordcount a.txt empty -- -b").out == "b\t3\nz\t2\nZ\t1\n\xC3\xA9\t1\n");
  CHECK(shell.run("wordcount --top 3 a.txt").out == "b\t2\nz\t2\nZ\t1\n");
  CHECK(shell.run("wordcount --top=0 a.txt").out.empty());
  const auto nothing = shell.run("wordcount --workers 1 empty");
  CHECK(nothing.status == 0);
  CHECK((nothing.out + nothing.err).empty());
}

TEST_CASE("wordcount agrees with a sequential count from a file and from a pipe") {
  const support::Shell shell;
  std::mt19937 random(1);
  std::map<std::string, int> counts;
  std::string text;
  while (text.size() < 2'500'000) {
    const auto rank = random() % (1 + random() % 5'000);
    const std::string word = std::string(rank % 23, 'w') + std::to_string(rank);
    ++counts[word];
    text += word + ' ';
  }
  shell.write("line", text);
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  std::string expected;
  for (const auto& [word, count] : sorted) {
    expected += word + '\t' + std::to_string(count) + '\n';
  }
  for (const char* command :
       {"wordcount --workers 1 line", "wordcount --workers 3 --processes 2 - <line",
        "cat line | wordcount --workers 2 --processes 2 -", "cat line | wordcount --workers 3 -"}) {
    INFO(command);
    CHECK((shell.run(command).out == expected));
  }
}

TEST_CASE("wordcount names the cause of a failure and exits with an error") {
  const support::Shell shell;
  shell.write("text", "word\n");
  shell.write("wide", std::string("o\0n\0e\0\n\0", 8));
  for (const auto& [command, cause] : std::map<std::string, std::string>{
           {"wordcount text absent", "absent: No such file"},
           {"wordcount .", "is a directory"},
           {"wordcount wide", "wide is UTF-16LE"},
           {"cat wide | wordcount -", "standard input is UTF-16LE"},
           {"wordcount text >/dev/full", "cannot write the output: No space left"}}) {
    const auto outcome = shell.run(command);
    CHECK(outcome.status == 1);
    CHECK(outcome.out.empty());
    CHECK_THAT(outcome.err, says(cause));
  }
}

TEST_CASE("wordcount exits with 2 for a wrong command line") {
  const support::Shell shell;
  for (const auto& [command, cause] :
       std::map<std::string, std::string>{{"wordcount text --top x", "--top needs a whole number"},
                                          {"wordcount --tpo 3 text", "unknown flag --tpo"},
                                          {"wordcount", "name at least one file"}}) {
    const auto outcome = shell.run(command);
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, says(cause));
  }
  CHECK_THAT(shell.run("wordcount --help").out, says("--top N") && says("--workers N"));
}

}  // namespace wordcount_test
