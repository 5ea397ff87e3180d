#include <millrace/shm/streams/reader.hpp>
#include <millrace/shm/streams/writer.hpp>

#include "support/catch.hpp"
#include "support/shell.hpp"

namespace stream_command_tests {

using support::says;

/// A shell whose streams are in a folder of their own, as are this process's.
class StreamShell : public support::Shell {
 public:
  StreamShell() {
    ::setenv("MILLRACE_SHM_DIR", run("mkdir shm; printf %s $PWD/shm").out.c_str(), 1);
  }
  ~StreamShell() { ::unsetenv("MILLRACE_SHM_DIR"); }
};

// Leaves the stream "s" with two lines that a killed `feed` had completed.
const std::string kKilledFeed = R"(
  mkfifo in; millrace feed s --lines-per-time 1 <in & feed=$!
  exec 3>in; printf 'a\nb\n' >&3
  until millrace ls --json | grep -q '"frontier":2'; do sleep 0.01; done
  kill -9 $feed; wait
)";

TEST_CASE("feed and tail reproduce a text file in either order") {
  const StreamShell shell;
  std::string text = std::string("\n\r\ntab\t\xff\0.\n", 11) + std::string(3 << 20, 'x') + '\n';
  for (int i = 0; i < 100'000; ++i) text += "line " + std::to_string(i) + '\n';
  shell.write("text", text);
  CHECK(shell.run("millrace feed s <text & millrace tail s | cmp - text && wait $!").status == 0);
  CHECK(
      shell.run("millrace tail s >out & millrace feed s <text && wait $! && cmp out text").status ==
      0);
  CHECK(shell.run("millrace feed s && millrace tail s && ls shm").out.empty());
  CHECK(shell.run("printf 'a\\nb' | millrace feed s --lines-per-time 1; millrace tail s --times")
            .out == "0\ta\n1\tb\n");
}

TEST_CASE("feed and tail keep every byte however a file begins and ends") {
  const StreamShell shell;
  for (const std::string& text : std::vector<std::string>{
           "", "\n", "a", "\n\na\n\nb", "a\r\nb\r\n", "a\r\nb\r", "\xef\xbb\xbf", "a\n\xc3\n\xff",
           std::string(1, '\0'), "a\n" + std::string(17 << 20, 'x')}) {
    shell.write("text", text);
    CHECK(shell.run("millrace feed s <text & millrace tail s | cmp - text && wait $!").status == 0);
  }
}

TEST_CASE("tail keeps apart the unterminated lines of two publishers") {
  const StreamShell shell;
  shell.run("for i in 1 2; do printf a | millrace feed s --publishers 2; done");
  CHECK(shell.run("millrace tail s").out == "a\na");
}

TEST_CASE("top shows streams with their lag when no dataflow runs") {
  const StreamShell shell;
  millrace::Writer<int> writer("numbers");
  writer.send(7);
  writer.send(8);
  CHECK_THAT(shell.run("millrace top").out, says("numbers") && says("2 batches"));
  CHECK_THAT(shell.run("millrace top --json").out,
             says("\"group\":null") && says("\"lag_batches\":2"));
  CHECK(shell.run("millrace top -n 3 --interval 0.01 | grep -c numbers").out == "3\n");
  CHECK(shell.run("millrace top absent").status == 1);
  writer.close();
  const support::Outcome last =
      shell.run("millrace top -n 0 --interval 0.01 | { read -r _; millrace rm numbers; cat; }");
  CHECK_THAT(last.err, says("no stream is left"));
}

TEST_CASE("tail prints other records as JSON from their schema") {
  struct Order {
    std::string item;
    std::vector<std::int32_t> sizes;
  };
  const StreamShell shell;
  millrace::Writer<Order>("s").send(Order{"a \"b\"", {1, -2}});
  CHECK(shell.run("millrace tail s --peek").out == "[\"a \\\"b\\\"\",[1,-2]]\n");
  CHECK(shell.run("millrace tail s --times").out ==
        "{\"time\":0,\"record\":[\"a \\\"b\\\"\",[1,-2]]}\n");
}

TEST_CASE("fields' names reach tail and ls and errors and pass through record and replay") {
  struct Size {
    std::int32_t wide, high;
  };
  struct Order {
    std::string item;
    std::pair<bool, Size> size;
  };
  struct Other {
    std::string name;
    std::pair<bool, Size> box;
  };
  const StreamShell shell;
  std::optional<millrace::Reader<Other>> first(std::in_place, "s");
  millrace::Writer<Order>("s", {.subscribers = 2}).send(Order{"a", {true, {1, 2}}});
  CHECK(first->receive().size() == 1);
  CHECK(!first->receive());
  first.reset();
  CHECK_THAT(shell.run("millrace ls --json").out, says(R"("fields":"{item,size{,{wide,high}}}")"));
  CHECK_THAT(shell.run("echo x | millrace feed s").err, says("{item,size{,{wide,high}}}"));
  CHECK(shell.run("millrace record s file && millrace replay file t && millrace tail t --names")
            .out == R"({"item":"a","size":[true,{"wide":1,"high":2}]})"
                    "\n");
}

TEST_CASE("the same fields in another order get a warning") {
  struct Xy {
    int x, y;
  };
  struct Yx {
    int y, x;
  };
  const StreamShell shell;
  millrace::Writer<Xy>("s").send(Xy{1, 2});
  REQUIRE(shell.run("millrace record s file").status == 0);
  const millrace::Reader<Yx> reader("t");
  CHECK_THAT(shell.run("millrace replay file t").err, says("{y,x}, and this program {x,y}"));
}

TEST_CASE("tail prints what a killed publisher sent and then fails") {
  const StreamShell shell;
  const support::Outcome outcome = shell.run(kKilledFeed + "millrace tail s");
  CHECK(outcome.status == 1);
  CHECK(outcome.out == "a\nb\n");
  CHECK_THAT(outcome.err, says("lost a publisher"));
  CHECK(shell.run("echo c | millrace feed s; millrace tail s --times").out == "2\tc\n");
}

TEST_CASE("record and replay keep records and times") {
  const StreamShell shell;
  CHECK(shell.run("seq 5 | millrace feed s --lines-per-time 2 && millrace record s s.mrc").status ==
        0);
  CHECK(shell.run("millrace replay s.mrc t && millrace tail t --times").out ==
        "0\t1\n0\t2\n1\t3\n1\t4\n2\t5\n");
  CHECK_THAT(shell.run("millrace record s s.mrc").err, says("nothing is overwritten"));
  CHECK_THAT(shell.run("millrace record s none/s.mrc").err, says("cannot create"));
  CHECK(shell.run("seq 50 >junk; millrace replay junk t").status == 1);
  CHECK(shell.run("ls shm").out.empty());
}

TEST_CASE("the recording of a killed publisher replays its records and then fails") {
  const StreamShell shell;
  CHECK(shell.run(kKilledFeed + "millrace record s s.mrc").status == 1);
  CHECK_THAT(shell.run("millrace replay s.mrc t").err, says("truncated"));
  const support::Outcome outcome = shell.run("millrace tail t");
  CHECK(outcome.out == "a\nb\n");
  CHECK_THAT(outcome.err, says("times before 2 are complete"));
}

TEST_CASE("gc removes what the dead left and rm removes a stream that ended") {
  const StreamShell shell;
  shell.run(kKilledFeed + "seq 3 | millrace feed done");
  millrace::Writer<int> live("live");
  CHECK_THAT(shell.run("millrace ls").out, says("LAG") && says("broken") && says("ended"));
  CHECK(shell.run("millrace gc").out == "removed stream s\n");
  CHECK_THAT(shell.run("millrace rm live").err, says("is in use"));
  CHECK(shell.run("millrace rm none done").status == 1);
  CHECK(shell.run("ls shm").out == "millrace-stream.live\n");
}

TEST_CASE("feed fails when its reader has gone or a line is too long") {
  const StreamShell shell;
  CHECK_THAT(shell.run("millrace tail s | head -1 & yes | millrace feed s; wait").err,
             says("lost its last subscriber"));
  CHECK_THAT(shell.run("millrace feed t --largest 1K </dev/zero").err, says("raise --largest"));
  CHECK_THAT(shell.run("millrace tail u --publisher-timeout 0").err,
             says("did not get its publishers"));
}

TEST_CASE("feed can wait for another subscriber when its last has gone") {
  const StreamShell shell;
  const support::Outcome outcome = shell.run(R"(
    seq 500000 | millrace feed s --when-deserted wait & feed=$!
    millrace tail s | head -1
    millrace tail s | tail -1; wait $feed)");
  CHECK(outcome.status == 0);
  CHECK(outcome.out == "1\n500000\n");
}

TEST_CASE("a bad stream name or choice is a wrong command line") {
  const StreamShell shell;
  for (const std::string words :
       {"feed a/b", "tail a/b", "tail a/b --peek", "record a/b f", "rm s ../x"}) {
    const support::Outcome outcome = shell.run("millrace " + words);
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, says("cannot name a stream"));
  }
  CHECK(shell.run("millrace feed s --when-deserted never").status == 2);
}

TEST_CASE("a subscriber whose output is closed fails and harms no other") {
  const StreamShell shell;
  const auto outcome = shell.run(R"(
    millrace tail s >healthy & millrace tail s >&- & closed=$!
    # One that fails before the other has come does not count, and the publisher waits for it.
    until millrace ls --json | grep -q '"subscribers":2'; do sleep 0.01; done
    seq 200000 | millrace feed s --subscribers 2 && ! wait $closed && wait
    seq 200000 | cmp - healthy)");
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.err, says("cannot write the output"));
}

}  // namespace stream_command_tests
