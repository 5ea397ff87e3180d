#include "rows.hpp"

#include <random>

// NOLINTNEXTLINE(readability-identifier-naming, readability-redundant-declaration)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace formats_test {

TEST_CASE("damaged text with stray quotes gives the same in parts as in one piece") {
  std::ostringstream seed;
  seed << std::ifstream(std::filesystem::path(__FILE__).parent_path() / "seeds" /
                        GENERATE("rows.csv", "rows.json"))
              .rdbuf();
  REQUIRE(seed.str().size() > 100);
  std::mt19937 random(1);
  for (int round = 0; round < (kSanitized ? 40 : 1000); ++round) {
    std::string text = seed.str();
    for (auto changes = random() % 5; changes != 0; --changes) {
      const std::size_t at = 1 + random() % (text.size() - 1);
      text.replace(at, random() % 2, random() % 3, "\",\n\r ;{}[]:\\0-.\xFF"[random() % 16]);
    }
    CHECK(LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(text.data()), text.size()) ==
          0);
  }
}

TEST_CASE("a last line that is cut short is judged without what lay in memory after it") {
  for (std::size_t shift = 0; shift < 46; ++shift) {
    const std::string text =
        "{" + std::string(shift, ' ') + "}\n" + std::string(30, '1') + "\n{\"v\":[";
    CHECK(LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(text.data()), text.size()) ==
          0);
  }
}

}  // namespace formats_test
