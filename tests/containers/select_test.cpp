#include <millrace/simd/select.hpp>

#include "support/catch.hpp"

#include <random>

namespace select_test {
using millrace::detail::Simd;

TEST_CASE("every select kernel that this processor runs keeps exactly the tagged values") {
  const std::size_t bytes = GENERATE(4, 8, 16);
  std::mt19937 random(2);
  for (const Simd level : {Simd::portable, Simd::neon, Simd::avx2, Simd::avx512}) {
    if (level > millrace::detail::simd_level()) {
      continue;
    }
    for (std::size_t count = 1; count < 200; ++count) {
      std::vector<std::uint8_t> tags(count);
      std::string values;
      std::string expected;
      for (std::uint8_t& tag : tags) {
        tag = static_cast<std::uint8_t>(random() % (1 + count % 3));
        for (std::size_t i = 0; i < bytes; ++i) {
          values += static_cast<char>(random());
        }
        expected += tag == 0 ? values.substr(values.size() - bytes) : "";
      }
      std::vector<char> kept(values.size());
      const std::size_t size = millrace::detail::select_kernel(bytes, level)(
          values.data(), tags.data(), count, 0, kept.data());
      REQUIRE(std::string(kept.data(), size * bytes) == expected);
    }
  }
}

}  // namespace select_test
