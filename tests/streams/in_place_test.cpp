// A publishing dataflow builds its batches in the stream's memory.
#include "sandbox.hpp"

#include <fstream>

namespace stream_tests::in_place {

bool in_stream_file(const void* address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const auto at = reinterpret_cast<std::uintptr_t>(address);
    if (std::stoull(line, nullptr, 16) <= at &&
        at < std::stoull(line.substr(line.find('-') + 1), nullptr, 16)) {
      return line.find("millrace-stream.") != std::string::npos;
    }
  }
  return false;
}

TEST_CASE("a subscriber reads the very bytes that an input or an operator wrote") {
  enum Builder : std::uint8_t { kInput, kMap, kOperator, kTwoReaders };
  const Builder builder = GENERATE(kInput, kMap, kOperator, kTwoReaders);
  const Sandbox sandbox;
  mr::execute(support::group(1), [&](mr::Worker& worker) {
    mr::Reader<U64> reader("s");
    mr::Input<U64> input;
    const U64* written = nullptr;
    auto flow = worker.dataflow("f", [&](mr::Scope<>& scope) {
      mr::Stream<U64> stream = scope.from(input);
      if (builder == kMap) {
        stream = stream.map(support::kItself);
      } else if (builder == kOperator) {
        stream = stream.unary<U64>("Pass", [](auto& in, auto& out) {
          for (auto& batch : in) {
            for (const U64 record : batch) {
              out.at(batch).give(record);
            }
          }
        });
      } else if (builder == kTwoReaders) {
        stream.publish("other", {.subscribers = 0});
      }
      stream.inspect_batch([&](auto, auto records) { written = records.data(); }).publish("s");
    });
    // Several times round the lane's buffers.
    for (U64 round = 0; round < 300; ++round) {
      for (U64 i = 0; i < 1000; ++i) {
        input.send(round);
      }
      mr::Delivery<U64> received;
      while (!(received = reader.try_receive())) {
        worker.step();
      }
      expect(std::ranges::count(received, round) == 1000);
      if (round % 50 == 0) {
        expect(in_stream_file(written) == (builder != kTwoReaders));
      }
      if (builder != kTwoReaders) {
        *const_cast<volatile U64*>(written) = ~round;
        expect(*static_cast<const volatile U64*>(&received[0]) == ~round);
      }
    }
  });
}

TEST_CASE("builders that share a lane with a slow reader lose and reorder nothing") {
  constexpr U64 kEach = 6000;
  const auto text = [](U64 source, U64 i) {
    const std::size_t bytes = i % 997 == 0 ? 40'000 + i : i * 13 % 200;
    return std::to_string(source) + std::string(bytes, static_cast<char>('a' + i % 26));
  };
  const Sandbox sandbox;
  Program publisher([&] {
    mr::execute(support::group(1), [&](mr::Worker& worker) {
      // More inputs than the lane has buffers. The first is fed from inside an operator.
      std::array<mr::Input<std::string>, 6> inputs;
      mr::Input<U64> ticks;
      auto flow = worker.dataflow("f", [&](mr::Scope<>& scope) {
        scope.from(ticks).inspect([&](U64 i) { inputs[0].send(text(0, i)); });
        mr::Stream<std::string> all = scope.from(inputs[0]);
        for (U64 source = 1; source < inputs.size(); ++source) {
          all = all.concat(scope.from(inputs[source]));
        }
        all.publish("s", {.memory_bytes = 128 << 10});
      });
      for (U64 i = 0; i < kEach; ++i) {
        ticks.send(i);
        for (U64 source = 1; source < inputs.size(); ++source) {
          inputs[source].send(text(source, i));
        }
        if (i / 1000 % 2 == 1) {
          worker.step();  // Small batches, which use up the slots.
        }
      }
      ticks.advance_to(1);
    });
  });
  mr::Reader<std::string> reader("s");
  std::array<U64, 6> next{};
  for (U64 batches = 0; const auto batch = reader.receive(); ++batches) {
    if (batches % 1024 == 0) {
      std::this_thread::sleep_for(20ms);
    }
    for (const std::string_view record : batch) {
      const U64 source = record.at(0) - '0';
      expect(record == text(source, next.at(source)++));
    }
  }
  CHECK(std::ranges::count(next, kEach) == 6);
  CHECK(publisher.join());
}

TEST_CASE("batches are sent past half-built ones that hold every buffer of the lane") {
  const Sandbox sandbox;
  Program publisher([] {
    mr::execute(support::group(1), [](mr::Worker& worker) {
      std::array<mr::Input<U64>, 6> inputs;
      auto flow = worker.dataflow("f", [&](mr::Scope<>& scope) {
        std::vector<mr::Stream<U64>> streams;
        streams.reserve(inputs.size());
        for (mr::Input<U64>& input : inputs) {
          streams.push_back(scope.from(input));
        }
        scope.concat(streams).publish("s", {.memory_bytes = 128 << 10});
      });
      for (U64 i = 0; i < 600; ++i) {
        inputs[i % 6].send(i % 6);
      }
      for (U64 source = 6; source-- != 0;) {
        inputs[source].close();
      }
    });
  });
  mr::Reader<U64> reader("s");
  for (U64 source = 6; source-- != 0;) {
    CHECK(std::ranges::count(reader.receive(), source) == 100);
  }
  CHECK(!reader.receive());
  CHECK(publisher.join());
}

TEST_CASE("a batch that is half built when its dataflow is cancelled is never sent") {
  const Sandbox sandbox;
  mr::execute(support::group(1), [&](mr::Worker& worker) {
    mr::Reader<U64> reader("s");
    mr::Input<U64> input;
    auto flow = worker.dataflow("f", [&](mr::Scope<>& scope) { scope.from(input).publish("s"); });
    input.send(1);
    input.advance_to(1);
    input.send(2);
    flow.cancel();
    input.send(3);
    expect(reader.receive()[0] == 1);
    expect(error_of([&] { std::ignore = reader.receive(); }).find("lost a publisher") !=
           std::string::npos);
  });
}

}  // namespace stream_tests::in_place
