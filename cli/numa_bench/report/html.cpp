// The page: its style, its text and its tables.
#include <fmt/core.h>

#include "numa_bench/report/markup.hpp"

namespace millrace::cli::numa_bench {
namespace {

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --ink: #1d2129; --soft: #5d6675; --line: #dcdfe5; --paper: #fff }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6e8ec; --soft: #9aa3b2; --line: #3a404b; --paper: #16181d }
}
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
       max-width: 1120px; margin: 0 auto; padding: 8px 24px 48px }
h1 { font-size: 24px; overflow-wrap: anywhere }
h2 { font-size: 19px; margin: 32px 0 0; padding-top: 12px; border-top: 1px solid var(--line) }
p, summary, small { color: var(--soft) }
p { margin: 4px 0 12px }
.conclusion, .finding { color: var(--ink); margin: 8px 0; overflow-wrap: anywhere }
.conclusion { font-weight: 600 }
.finding { border-left: 3px solid var(--ink); padding: 2px 10px }
.note { font-size: 13px }
.opening { display: flex; flex-wrap: wrap; gap: 0 40px }
.opening section { flex: 1 1 340px; min-width: 0 }
.opening h2 { margin: 0 0 8px }
#summary { flex-grow: 4 }
#summary table { font-size: 15px }
.pictures { display: flex; flex-wrap: wrap; gap: 16px 32px; margin-bottom: 12px }
figure { margin: 8px 0 0; max-width: 100% }
figcaption { font-weight: 600 }
small { display: block; font-weight: 400 }
svg { max-width: 100%; height: auto; font-size: 11px; fill: var(--soft) }
.grid { stroke: var(--line) }
.mark { stroke: var(--soft); stroke-dasharray: 3 3 }
.noisy { fill: var(--paper) }
.blank { fill: var(--line) }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums;
        margin-bottom: 12px }
th, td { text-align: left; padding: 3px 16px 3px 0; border-bottom: 1px solid var(--line) }
td:not(:last-child) { white-space: nowrap }
summary { cursor: pointer }
</style>
)";

std::string table_html(const Table& table) {
  const auto line = [](std::string_view tag, const std::vector<std::string>& cells) {
    std::string html = "<tr>";
    for (const std::string& cell : cells) html += fmt::format("<{0}>{1}</{0}>", tag, escaped(cell));
    return cells.empty() ? "" : html + "</tr>\n";
  };
  std::string html = "<div class=\"scroll\"><table>\n" + line("th", table.headings);
  for (const std::vector<std::string>& row : table.rows) html += line("td", row);
  return html + "</table></div>\n";
}

std::string paragraphs_html(const char* kind, const Strings& texts) {
  std::string html;
  for (const std::string& text : texts)
    html += fmt::format("<p class=\"{}\">{}</p>\n", kind, escaped(text));
  return html;
}

std::string chapter_html(const Chapter& chapter) {
  std::string html = fmt::format("<h2>{}</h2>\n<p>{}</p>\n<div class=\"pictures\">\n",
                                 escaped(chapter.title), escaped(chapter.explanation));
  for (const HeatMap& map : chapter.maps) {
    if (map.cells.size() > 1) html += map_html(map);
  }
  for (const Chart& chart : chapter.charts) html += chart_html(chart);
  html += "</div>\n";
  const std::size_t rows = chapter.table.rows.size();
  if (rows <= (html.find("<svg") == std::string::npos ? 32U : 16U))
    return html + table_html(chapter.table);
  return html + fmt::format("<details><summary>All {} rows</summary>{}</details>\n", rows,
                            table_html(chapter.table));
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const bool special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return result;
}

std::string svg_text(double x, double y, std::string_view anchor, std::string_view text,
                     std::string_view more) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}"{}>{}</text>)", x, y, anchor,
                     more, escaped(text));
}

std::string svg_figure(const std::string& title, const std::string& subtitle, double width,
                       double height, const std::string& content) {
  return fmt::format(
      "<figure><figcaption>{0}<small>{1}</small></figcaption><svg role=\"img\" aria-label=\"{0}\" "
      "width=\"{2:.0f}\" height=\"{3:.0f}\" viewBox=\"0 0 {2:.0f} {3:.0f}\">\n{4}</svg></figure>\n",
      escaped(title), escaped(subtitle), width, height, content);
}

std::string to_html(const Document& document) {
  std::string html = fmt::format("{0}<title>{1}</title></head><body>\n<h1>{1}</h1>\n", page_head,
                                 escaped(document.title));
  // Two runs' tables are too wide to stand side by side.
  html += document.machine.headings.empty() ? "<div class=\"opening\">" : "<div>";
  html += "<section id=\"summary\"><h2>Summary</h2>\n" + table_html(document.headlines) +
          paragraphs_html("conclusion", document.conclusions) +
          paragraphs_html("finding", document.findings) + "</section><section><h2>Machine</h2>\n" +
          table_html(document.machine) + paragraphs_html("note", document.notes) +
          "</section></div>\n";
  if (!document.overview.empty()) html += "<h2>Overview</h2>\n";
  html += "<div class=\"pictures\">\n";
  for (const Chapter& chapter : document.overview) {
    if (chapter.table.rows.empty()) continue;  // Its maps are in the chapters.
    html += fmt::format("<figure><figcaption>{}</figcaption>{}</figure>\n", escaped(chapter.title),
                        table_html(chapter.table));
  }
  html += "</div>\n";
  for (const Chapter& chapter : document.chapters) html += chapter_html(chapter);
  return html + "</body></html>\n";
}

}  // namespace millrace::cli::numa_bench
