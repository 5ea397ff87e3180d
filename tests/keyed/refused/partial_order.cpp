// Must not compile: each of these needs times that are totally ordered, or numbers.
#include <millrace/core.hpp>

void misuse(const millrace::Stream<int, millrace::Product<int, int>>& numbers) {
  static_cast<void>(numbers.by_key().running());
  numbers.by_key().state_machine<int, int>([](auto&, int) {});
  static_cast<void>(numbers.by_key().tumbling(10));
  numbers.watermark([](int n) { return n; }, 10);
}
