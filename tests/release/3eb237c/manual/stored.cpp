// Writes captures like those in data/, which the release wrote with this code, and replays them.
#include "manual.hpp"

#include <optional>
#include <variant>

namespace stored {

struct Flat {
  std::uint8_t worker;
  std::int32_t offset;
  double half;
};

struct Columnar {
  std::string name;
  std::vector<U64> numbers;
  std::optional<std::int16_t> level;
  std::variant<U64, std::string> tag;
};

void write(const mr::Config& config) {
  const std::string folder = config.arguments.at(0);
  mr::execute(config, [&](mr::Worker& worker) {
    mr::Input<Flat> flat;
    mr::Input<Columnar> columnar;
    mr::Probe<> probe;
    auto flow = worker.dataflow("write", [&](mr::Scope<>& scope) {
      scope.from(flat).probe(probe).capture(folder + "/flat");
      scope.from(columnar).probe(probe).capture(folder + "/columnar");
    });
    const U64 index = worker.index();
    for (const mr::Epoch time : {0, 1, 4, 9}) {
      flat.advance_to(time);
      columnar.advance_to(time);
      worker.run_until(probe, time);
      worker.step();  // So that the captures see the frontier.
      // Each part has other numbers of records, and some have none at a time.
      for (U64 n = 0; n < (time + index) % 4; ++n) {
        const int number = static_cast<int>(100 * time + 10 * index + n);
        flat.send(Flat{static_cast<std::uint8_t>(index), -number, number / 2.0});
        Columnar record{"record-" + std::to_string(number), std::vector<U64>(n, time), {}, index};
        if (number % 2 != 0) {
          record.level = static_cast<std::int16_t>(-number);
        }
        if (n == 1) {
          record.tag = std::string(index, 'x');
        }
        columnar.send(record);
      }
    }
  });
}

std::string describe(const Flat& record) {
  return words(int{record.worker}, record.offset, record.half);
}

std::string describe(const Columnar& record) {
  std::string text = record.name + " [";
  for (const U64 n : record.numbers) {
    text += words("", n);
  }
  return words(text, "]", record.level ? words(*record.level) : "none", record.tag.index(),
               std::visit([](const auto& value) { return words(value); }, record.tag) + ';');
}

template <class T>
void replay(const mr::Config& config) {
  print_sorted(mr::execute(config, [&](mr::Worker& worker) {
    std::vector<std::pair<mr::Epoch, T>> records;
    auto flow = worker.dataflow("replay", [&](mr::Scope<>& scope) {
      scope.replay<T>(config.arguments.at(0)).collect(records);
    });
    flow.wait();
    Lines lines;
    for (const auto& [time, record] : records) {
      lines.push_back(words("time", time, describe(record)));
    }
    return lines;
  }));
}

const Program programs[] = {{"write-captures", write},
                            {"replay-flat", replay<Flat>},
                            {"replay-columnar", replay<Columnar>}};

}  // namespace stored
