// The pieces of the page, which is plain HTML and SVG. Every piece of text goes through `escaped`.
#pragma once

#include "numa_bench/report/document.hpp"

namespace millrace::cli::numa_bench {

std::string escaped(std::string_view text);
/// `more` holds further attributes.
std::string svg_text(double x, double y, std::string_view anchor, std::string_view text,
                     std::string_view more = "");
std::string svg_figure(const std::string& title, const std::string& subtitle, double width,
                       double height, const std::string& content);

std::string map_html(const HeatMap& map);
std::string chart_html(const Chart& chart);

}  // namespace millrace::cli::numa_bench
