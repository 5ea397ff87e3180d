#include "numa_bench/report/comparison.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "numa_bench/report/summary.hpp"
#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

constexpr std::size_t most_changes_shown = 20;
constexpr std::size_t most_reasons_shown = 10;

// One figure in the two runs. Either can lack it.
struct Match {
  Strings labels;
  std::optional<Row> a;
  std::optional<Row> b;
  std::string name;

  bool comparable() const { return a && b && a->unit == b->unit && a->figure.median > 0; }
  bool noisy() const { return a->figure.noisy() || b->figure.noisy(); }
  double change_percent() const { return (b->figure.median / a->figure.median - 1) * 100; }
  double worse_percent() const { return a->unit == "ns" ? change_percent() : -change_percent(); }

  std::string_view verdict() const {
    if (!comparable()) return "in one run only";
    if (noisy()) return "inconclusive";
    if (a->figure.min <= b->figure.max && b->figure.min <= a->figure.max) return "within spread";
    return worse_percent() > 0 ? "worse" : "better";
  }

  // `line`, followed by the two figures and the change.
  Strings cells_after(Strings line) const {
    for (const std::optional<Row>& row : {a, b}) {
      line.push_back(!row ? "-"
                          : with_spread(*row) + (row->placement.verified ? "" : " unverified"));
    }
    line.push_back(comparable() ? fmt::format("{:+.1f}% {}", change_percent(), verdict()) : "");
    return line;
  }
};

template <class Items>
void drop_cpus_of_queues(Section section, Items& labels) {
  if (section == queues) labels.erase(labels.begin() + 1, labels.begin() + 3);
}

// Another machine has other CPUs in each class, so the nth pair of a class meets the nth.
std::vector<Row> comparable_rows(const Report& report, Section section) {
  std::vector<Row> rows;
  if (section == core_latency) {
    const Rowset set(report, section);
    for (const std::string& name : classes_in(set)) {
      rows.push_back(*set.where("class", name).typical());
      rows.back().labels = {name};
    }
    return rows;
  }
  std::map<Strings, int> seen;
  for (Row row : report.rows[section]) {
    row.labels = shown_labels(section, row);
    drop_cpus_of_queues(section, row.labels);
    if (const int count = ++seen[row.labels]; count > 1)
      row.labels[0] += fmt::format(" #{}", count);
    rows.push_back(std::move(row));
  }
  return rows;
}

std::vector<Match> pair_up(const std::vector<Row>& a, const std::vector<Row>& b) {
  std::vector<Match> matches;
  std::map<Strings, std::size_t> positions;
  for (const Row& row : a) {
    positions[row.labels] = matches.size();
    matches.push_back({row.labels, row});
  }
  for (const Row& row : b) {
    const auto [position, added] = positions.try_emplace(row.labels, matches.size());
    if (added) matches.push_back({row.labels});
    matches[position->second].b = row;
  }
  return matches;
}

std::vector<Match> matches_in(Section section, const Report& a, const Report& b) {
  std::vector<Layout::Label> labels = layout_of(section).labels;
  if (section == core_latency) labels = {labels.back()};
  drop_cpus_of_queues(section, labels);
  std::vector<Match> matches = pair_up(comparable_rows(a, section), comparable_rows(b, section));
  for (Match& match : matches) {
    match.name = layout_of(section).key;
    for (std::size_t i = 0; i < labels.size(); ++i) {
      if (match.labels[i] == "all") continue;
      match.name += " " + (labels[i].numeric ? labels[i].name + "=" : "") + match.labels[i];
    }
  }
  return matches;
}

// Those that both runs have, the worst first.
std::vector<Match> shared_figures(const Report& a, const Report& b) {
  std::vector<Match> all;
  for (const Section section : reading_order) {
    for (Match& match : matches_in(section, a, b)) {
      if (match.comparable()) all.push_back(std::move(match));
    }
  }
  std::ranges::stable_sort(all, std::greater(), &Match::worse_percent);
  return all;
}

Table comparison_table(Strings headings, const std::vector<Match>& matches) {
  Table table{std::move(headings)};
  table.headings.insert(table.headings.end(), {"A", "B", "change"});
  for (const Match& match : matches) table.rows.push_back(match.cells_after(match.labels));
  return table;
}

// Puts pictures of the same thing next to each other.
template <class Picture>
void merge_pictures(std::vector<Picture>& merged, std::vector<Picture> more, const char* side) {
  for (Picture& picture : more) {
    auto twin = std::ranges::find(merged, "A: " + picture.title, &Picture::title);
    picture.title.insert(0, side);
    if (twin == merged.end()) {
      merged.push_back(std::move(picture));
      continue;
    }
    if constexpr (std::is_same_v<Picture, HeatMap>) {
      twin->low = picture.low = std::min(twin->low, picture.low);
      twin->high = picture.high = std::max(twin->high, picture.high);
    }
    merged.insert(++twin, std::move(picture));
  }
}

Chapter compared_chapter(Section section, const Report& a, const Report& b) {
  Strings headings = section == core_latency ? Strings{"class"} : label_headings(section);
  drop_cpus_of_queues(section, headings);
  Chapter merged{.table = comparison_table(headings, matches_in(section, a, b))};
  for (const auto& [report, side] : {std::pair(&a, "A: "), std::pair(&b, "B: ")}) {
    if (report->rows[section].empty()) continue;
    Chapter own = chapter_of(*report, section);
    merged.title = own.title;
    merged.explanation = own.explanation;
    merge_pictures(merged.maps, std::move(own.maps), side);
    merge_pictures(merged.charts, std::move(own.charts), side);
  }
  return merged;
}

// Adds one run's facts, notes and advice, and returns its headlines.
std::vector<Row> add_side(Document& document, const Report& report, const std::string& side,
                          std::size_t column) {
  std::vector<Strings>& lines = document.machine.rows;
  for (const auto& [name, value] : report.machine) {
    auto line = std::ranges::find(lines, spaced(name), [](const Strings& own) { return own[0]; });
    if (line == lines.end()) line = lines.insert(line, {spaced(name), "-", "-"});
    (*line)[column] = value;
  }
  for (const std::string& note : report.notes) document.notes.push_back(side + note);
  const Summary summary = summarize(report);
  if (!summary.recommended_flags.empty()) {
    document.conclusions.push_back(side + "Recommended flags: " + summary.recommended_flags);
  }
  for (const Finding& finding : summary.findings) document.findings.push_back(side + finding.text);
  std::vector<Row> headlines;
  for (const Headline& headline : summary.headlines) {
    headlines.push_back(headline.row);
    headlines.back().labels = {headline.title};
  }
  return headlines;
}

void add_changes(Document& document, std::vector<Match> shared) {
  std::string tally;
  for (const std::string_view verdict : {"worse", "better", "within spread", "inconclusive"}) {
    const auto count = std::ranges::count(shared, verdict, &Match::verdict);
    if (count > 0) tally += fmt::format("{}{} {}", tally.empty() ? "" : ", ", count, verdict);
  }
  document.conclusions.push_back(shared.empty() ? "The runs have no figure in common."
                                                : "Figures of B against A: " + tally + ".");
  std::erase_if(shared, [](const Match& match) {
    return match.verdict() != "worse" && match.verdict() != "better";
  });
  if (shared.empty()) return;
  std::ranges::stable_sort(shared, std::greater(), [](const Match& match) {
    return std::pair(match.worse_percent() > 0, std::abs(match.worse_percent()));
  });
  shared.resize(std::min(shared.size(), most_changes_shown));
  Chapter chapter{.title = "The largest changes, those for the worse first",
                  .table = {{"", "A", "B", "change"}}};
  for (const Match& match : shared) {
    chapter.table.rows.push_back({match.name, short_number(match.a->figure.median),
                                  short_number(match.b->figure.median) + " " + match.b->unit,
                                  match.cells_after({}).back()});
  }
  document.overview.push_back(std::move(chapter));
}

Strings lost_hardware(const Report& a, const Report& b, double percent) {
  Strings losses;
  if (b.cpus.size() < a.cpus.size()) {
    losses.push_back(
        fmt::format("B has {}, and A has {}.", counted(b.cpus.size(), "CPU"), a.cpus.size()));
  }
  if (b.nodes.empty()) return losses;  // It does not say.
  for (const Topology::Node& before : a.nodes) {
    const auto now = std::ranges::find(b.nodes, before.id, &Topology::Node::id);
    // What the kernel keeps for itself differs a little from one boot to the next.
    const double least =
        static_cast<double>(before.memory_bytes) * (1 - std::max(percent, 2.0) / 100);
    if (now == b.nodes.end()) {
      losses.push_back(fmt::format("B lacks node {}.", before.id));
    } else if (static_cast<double>(now->memory_bytes) < least) {
      losses.push_back(fmt::format("Node {} has {} in B, and {} in A.", before.id,
                                   size_text(now->memory_bytes), size_text(before.memory_bytes)));
    }
  }
  return losses;
}

}  // namespace

Document compare(const Report& a, const Report& b) {
  Document document{fmt::format("NUMA benchmark: {} (A) against {} (B)", a.label, b.label)};
  add_changes(document, shared_figures(a, b));
  document.machine.headings = {"", "A", "B"};
  const std::vector<Row> headlines = add_side(document, a, "A: ", 1);
  std::vector<Match> both = pair_up(headlines, add_side(document, b, "B: ", 2));
  document.headlines.headings = {"", "A", "B", "change"};
  for (const Match& match : both) {
    const auto cell = [](const std::optional<Row>& row) {
      return row ? marked_number(row->figure) + " " + row->unit : "-";
    };
    document.headlines.rows.push_back(
        {match.labels[0], cell(match.a), cell(match.b), match.cells_after({}).back()});
  }
  for (const Section section : reading_order) {
    Chapter chapter = compared_chapter(section, a, b);
    if (!chapter.title.empty()) document.chapters.push_back(std::move(chapter));
  }
  return document;
}

Acceptance accept(const Report& a, const Report& b, double percent) {
  Strings failures = lost_hardware(a, b, percent);
  Strings doubts;
  std::size_t quiet = 0;
  std::size_t noisy = 0;
  for (const Match& match : shared_figures(a, b)) {
    if (match.labels.back().starts_with("p99")) continue;
    ++(match.noisy() ? noisy : quiet);
    const double median = match.b->figure.median;
    const bool in_range = median >= match.a->figure.min && median <= match.a->figure.max;
    if (match.worse_percent() <= percent || (in_range && !match.noisy())) continue;
    const bool doubtful = match.noisy() || machine_was_busy(b);
    (doubtful ? doubts : failures)
        .push_back(fmt::format("{} {} {:.1f}% worse: {} against {}.", match.name,
                               doubtful ? "may be" : "is", match.worse_percent(),
                               with_spread(*match.b), with_spread(*match.a)));
  }
  using enum Acceptance::Outcome;
  Acceptance result;
  if (!failures.empty()) {
    result = {failed,
              fmt::format("Failed: B is over {:g}% worse than A in {}.", percent,
                          counted(failures.size(), "respect")),
              failures};
  } else if (!doubts.empty()) {
    result = {inconclusive,
              fmt::format("Inconclusive: B looks over {:g}% worse than A in {}. Measure again on a "
                          "quiet machine.",
                          percent, counted(doubts.size(), "disturbed figure")),
              doubts};
  } else if (quiet == 0) {
    result = {inconclusive, "Inconclusive: the runs have no quiet figure in common."};
  } else {
    result.verdict = fmt::format("Passed: of {}, none is over {:g}% worse in B{}.",
                                 counted(quiet, "quiet figure"), percent,
                                 noisy > 0 ? fmt::format("; {} more are noisy", noisy) : "");
  }
  result.reasons.resize(std::min(result.reasons.size(), most_reasons_shown));
  return result;
}

}  // namespace millrace::cli::numa_bench
