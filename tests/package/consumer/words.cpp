// Counts the words of standard input, and says how many processes took part.
#include <millrace/millrace.hpp>

#include <iostream>
#include <map>
#include <set>

namespace mr = millrace;

int main(int argc, char** argv) {
  std::vector<std::string> text;
  for (std::string word; std::cin >> word;) {
    text.push_back(word);
  }
  const auto results = mr::execute(mr::Config::from_args(argc, argv), [&](mr::Worker& worker) {
    std::map<std::string, int> counts;
    mr::Input<std::string> words;
    auto flow = worker.dataflow("count", [&](mr::Scope<>& scope) {
      scope.from(words)
          .exchange([](std::string_view word) { return mr::hash(word); })
          .inspect([&](std::string_view word) { ++counts[std::string(word)]; });
    });
    for (std::size_t i = 0; worker.index() == 0 && i < text.size(); ++i) {
      words.send(text[i]);
    }
    flow.wait();
    return std::pair(worker.site().process, counts);
  });
  std::map<std::string, int> all;
  std::set<std::size_t> processes;
  for (const auto& [process, counts] : results) {
    processes.insert(process);
    all.insert(counts.begin(), counts.end());
  }
  for (const auto& [word, count] : all) {
    std::cout << word << '=' << count << ' ';
  }
  std::cout << "in " << processes.size() << '\n';
}
