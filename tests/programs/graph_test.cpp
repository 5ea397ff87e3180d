#include "support/catch.hpp"
#include "support/shell.hpp"

#include <array>
#include <cmath>
#include <map>
#include <random>

namespace graph_test {
using support::says;
using Vertex = std::uint64_t;
using Values = std::map<Vertex, long double>;  // Which holds every 64-bit number exactly.

struct Edge {
  Vertex source;
  Vertex target;
  double weight;
};

/// Lowers each target to `offer(source's value, weight)` until nothing changes.
Values relaxed(Values values, const std::vector<Edge>& edges, auto offer) {
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Edge& edge : edges) {
      const long double value = offer(values[edge.source], edge.weight);
      changed |= value < values[edge.target];
      values[edge.target] = std::min(values[edge.target], value);
    }
  }
  return values;
}

Values ranked(const std::vector<Vertex>& vertices, const std::vector<Edge>& edges, int iterations) {
  const auto count = static_cast<long double>(vertices.size());
  Values degrees;
  Values ranks;
  for (const Edge& edge : edges) {
    ++degrees[edge.source];
  }
  for (const Vertex vertex : vertices) {
    ranks[vertex] = 1 / count;
  }
  for (; iterations > 0; --iterations) {
    long double dangling = 0;
    for (const auto& [vertex, rank] : ranks) {
      dangling += degrees.contains(vertex) ? 0 : rank;
    }
    Values next;
    for (const Vertex vertex : vertices) {
      next[vertex] = (0.15L + 0.85L * dangling) / count;
    }
    for (const Edge& edge : edges) {
      next[edge.target] += 0.85L * ranks[edge.source] / degrees[edge.source];
    }
    ranks = next;
  }
  return ranks;
}

bool agrees(const std::string& output, const Values& expected, long double tolerance = 0) {
  std::istringstream in(output);
  std::string vertex;
  std::string value;
  for (const auto& [wanted_vertex, wanted] : expected) {
    in >> vertex >> value;
    const long double got = std::strtold(value.c_str(), nullptr);
    if (vertex != std::to_string(wanted_vertex) ||
        !(got == wanted || std::abs(got - wanted) < tolerance)) {
      UNSCOPED_INFO(vertex << ' ' << value << " should be " << wanted_vertex << ' ' << wanted);
      return false;
    }
  }
  return !(in >> vertex);
}

TEST_CASE("graph agrees with sequential computations on a random graph") {
  const std::string group = GENERATE("--workers 1", "--workers 3", "--workers 3 --processes 2");
  const bool undirected = GENERATE(false, true);
  std::mt19937_64 random(7);
  std::vector<Vertex> vertices{0, UINT64_MAX};
  std::string vertex_list = "0\n18446744073709551615\n";
  while (vertices.size() < 400) {
    vertex_list += std::to_string(vertices.emplace_back(random())) + '\n';
  }
  std::vector<Edge> edges;
  std::vector<Edge> both_ways;
  std::string edge_list;
  for (std::size_t i = 0; i < 650; ++i) {
    const Edge edge{vertices[i < 6 ? 1 : random() % 400], vertices[i == 0 ? 1 : random() % 400],
                    static_cast<double>(random() % 40) / 8};
    edge_list += std::to_string(edge.source) + ' ' + std::to_string(edge.target) + ' ' +
                 std::to_string(edge.weight) + '\n';
    edges.push_back(edge);
    both_ways.push_back(edge);
    if (edge.source != edge.target) {
      both_ways.push_back({edge.target, edge.source, edge.weight});
    }
  }
  const support::Shell shell;
  shell.write("v", vertex_list);
  shell.write("e", edge_list);
  const auto run = [&](const std::string& algorithm) {
    return shell
        .run("graph " + algorithm + ' ' + group + (undirected ? " --undirected" : "") +
             " --vertices v e")
        .out;
  };
  const auto& directed = undirected ? both_ways : edges;
  Values depths;
  Values distances;
  Values labels;
  for (const Vertex vertex : vertices) {
    depths[vertex] = vertex == UINT64_MAX ? 0 : INT64_MAX;
    distances[vertex] = vertex == UINT64_MAX ? 0 : HUGE_VALL;
    labels[vertex] = static_cast<long double>(vertex);
  }
  CHECK(agrees(run("bfs --source 18446744073709551615"),
               relaxed(depths, directed, [](long double depth, double) { return depth + 1; })));
  CHECK(
      agrees(run("sssp --source=18446744073709551615"), relaxed(distances, directed, std::plus())));
  CHECK(agrees(run("wcc"),
               relaxed(labels, both_ways, [](long double label, double) { return label; })));
  CHECK(agrees(run("pagerank --iterations 5"), ranked(vertices, directed, 5), 1e-14L));
}

TEST_CASE("graph reads edge lists as people have them") {
  const support::Shell shell;
  for (const char* text :
       {"3 5 0.5\n5 9\n10 3 2\n", "3\t5\t.5\t\n\n  5   9 # no weight\n10\t3\t2",
        "\xEF\xBB\xBFsource,target,weight\r\n3, 5, 5e-1\r\n5,9,1,\r\n,,\r\n10,3,2\r\n",
        "sep=;\n% a, b\n# c\n\nFrom;To;Cost\n3;5;0,5\n5;9;1\n10;3;2\n",
        "\"a\",\"b\"\n\"3\",\"5\",\"0.5\"\n\"5\",\"9\"\n10,3\n"}) {
    INFO(text);
    shell.write("edges", text);
    CHECK(shell.run("cat edges | graph sssp --workers 2 -").out ==
          "3 0.000000000000000e+00\n5 5.000000000000000e-01\n9 1.500000000000000e+00\n"
          "10 Infinity\n");
  }
  shell.write("edges", "# nothing\n");
  for (const std::string algorithm : {"bfs", "wcc", "sssp", "pagerank"}) {
    const auto outcome = shell.run("graph " + algorithm + " edges");
    CHECK(outcome.status == 0);
    CHECK(outcome.out.empty());
  }
}

TEST_CASE("graph names a bad line by its file and number") {
  const support::Shell shell;
  for (const char* line : {"1", "1 x", "from to", "-1 2", "1.5 2", "1 2 3 4", "1 2 nan", "1 2 -1",
                           "1,234 5", "1,,2", "18446744073709551616 1"}) {
    shell.write("edges", std::string("# comment\n1 2\n\n") + line + "\n2 3\n");
    const auto outcome = shell.run("graph sssp --workers 2 edges");
    CHECK(outcome.status == 1);
    CHECK(outcome.out.empty());
    CHECK_THAT(outcome.err, says("edges:4: ") && says(line));
  }
  shell.write("first", "1 x\n");
  shell.write("swapped", "id,source,target\n0,1,2\n");
  shell.write("good", "1 2\n");
  for (const auto& [command, cause] :
       std::map<std::string, std::string>{{"graph wcc first", "first:1: "},
                                          {"graph wcc swapped", "swapped:1: the columns"},
                                          {"graph wcc --vertices good good", "good:1: "},
                                          {"graph bfs --source 7 good", "7 is not a vertex"},
                                          {"graph bfs good >/dev/full", "cannot write"},
                                          {"graph bfs absent", "No such file"}}) {
    const auto outcome = shell.run(command);
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, says(cause));
  }
  const auto outcome = shell.run("graph dfs good");
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, says("unknown algorithm"));
}

/// A path from 1 to `vertices`, in a file of several parts.
std::string long_path(int vertices, const std::string& before, const std::string& after) {
  std::string lines;
  for (int vertex = 1; vertex < vertices; ++vertex) {
    lines += before + std::to_string(vertex + 1) + ' ' + std::to_string(vertex) + after +
             std::string(1000, ' ') + '\n';
  }
  return lines;
}

TEST_CASE("graph reads Matrix Market and DIMACS and KONECT and SNAP files as their headers say") {
  const std::string group = GENERATE(" --workers 1", " --workers 2", " --workers 3 --processes 3");
  const support::Shell shell;
  const std::string matrix = "%%MatrixMarket matrix coordinate ";
  const std::string none = "9223372036854775807\n";
  const std::string eight = "1 0.000000000000000e+00\n2 8.000000000000000e+00\n";
  for (const auto& [text, command, expected] : std::vector<std::array<std::string, 3>>{
           {matrix + "pattern general\n2 2 2\n1 2\n2 1\n", "pagerank",
            "1 5.000000000000000e-01\n2 5.000000000000000e-01\n"},
           {matrix + "pattern symmetric\r\n% note\r\n\r\n4 4 2\r\n2 1\r\n3 2\r\n", "bfs",
            "1 0\n2 1\n3 2\n4 " + none},
           {"%MatrixMarket MATRIX Coordinate Real Symmetric\n2 2 1\n2 1 8\n", "sssp", eight},
           {"% sym unweighted\n% 1 2 2\n1 2\n", "bfs --source 2", "1 1\n2 0\n"},
           {"% asym posweighted\n1 2 8 1407470400\n", "sssp", eight},
           {"# Undirected graph: roads.txt\n# FromNodeId\tToNodeId\n2\t1\n", "bfs", "1 0\n2 1\n"},
           {"1,2,8,1407470400\n", "sssp", eight},
           {"c roads, 9th challenge\nc\np sp 2 1\nc arcs\na 1 2 8\n", "sssp", eight},
           {"p edge 3 1\ne 2 1\n", "bfs", "1 0\n2 1\n3 " + none},
           {"1,2,\n", "sssp", "1 0.000000000000000e+00\n2 1.000000000000000e+00\n"},
           {matrix + "integer symmetric\n3000 3000 2999\n" + long_path(3000, "", " 2"), "bfs",
            "3000 2999\n"},
           {"p edge 3000 2999\n" + long_path(3000, "e ", ""), "bfs", "3000 2999\n"}}) {
    INFO(text.substr(0, 100));
    shell.write("edges", text);
    const std::string last = text.size() > 1000 ? " | tail -1" : "";
    CHECK(shell.run("graph " + command + group + " edges" + last).out == expected);
    CHECK(shell.run("cat edges | graph " + command + group + " -" + last).out == expected);
  }
}

TEST_CASE("graph refuses what it would misread and names the cause") {
  const std::string group = GENERATE(" --workers 1", " --workers 3 --processes 2");
  const support::Shell shell;
  const std::string matrix = "%%MatrixMarket matrix ";
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"%%MatrixMarket\xC2\xA0matrix coordinate real general\n2 2 1\n1 2 1\n",
            "Matrix Market"},
           {"1,2,5\n2,3,\n", "edges:2: this weight is empty"},
           {"1\t2\t\n2\t3\t5\n", "edges:1: this weight is empty"},
           {"1,2,,7\n2,3,5,7\n", "edges:1: this weight is empty"},
           {"source,target,weight\n1,2,0,5\n", "edges:2: this line has a fourth column"},
           {"source,target,time\n1,2,1407470400\n", "edges:1: the columns"},
           {matrix + "array real general\n2 2\n1\n", "edges:1: a Matrix Market"},
           {matrix + "coordinate complex hermitian\n", "edges:1: a Matrix Market"},
           {matrix + "coordinate real general\n2 3 1\n1 3 1\n", "square"},
           {matrix + "coordinate real general\n2 2 1\n1 2\n", "edges:3: this edge has no weight"},
           {matrix + "coordinate pattern general\n2 2 2\n1 2\n", "states 2 edges, but it has 1"},
           {matrix + "coordinate pattern general\n2 2 1\n0 1\n", "from 1 to 2"},
           {"% bip unweighted\n1 1\n", "KONECT"},
           {"p max 2 1\nn 1 s\n", "DIMACS"},
           {"p sp 99999999999 0\n", "2^32"},
           {"1 2\na 2 3 4\n", "edges:2: this is a line of a DIMACS file"},
           {"*Vertices 2\n*Edges\n1 2\n", "Pajek"},
           {"digraph {\n1 -> 2\n}\n", "DOT"}}) {
    INFO(text);
    shell.write("edges", text);
    const auto outcome = shell.run("graph sssp" + group + " edges");
    CHECK(outcome.status == 1);
    CHECK(outcome.out.empty());
    CHECK_THAT(outcome.err, says(cause));
  }
  shell.write("edges", "1 2 5\n2 3\n");
  CHECK_THAT(shell.run("graph sssp edges").err, says("warning: edges:2: this edge has no weight"));
}

}  // namespace graph_test
