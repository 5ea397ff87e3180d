// The records that the tests of formats read, and how they run.
#pragma once

#include <millrace/formats.hpp>

#include "sources/scratch.hpp"

namespace formats_test {

using namespace std::chrono_literals;
using namespace support;
namespace chrono = std::chrono;

struct Sale {
  std::string shop;
  std::int64_t units;
  double unit_price;
  chrono::sys_time<chrono::milliseconds> at;
  std::optional<bool> paid;
  std::optional<std::string> note;
  auto operator<=>(const Sale&) const = default;
};

inline constexpr chrono::sys_days kDay = chrono::year(2025) / 3 / 14;

template <class T>
struct Read {
  std::vector<T> rows;
  std::vector<mr::BadRow> bad;
};

template <class T>
Read<T> run_checked(const mr::Config& config,
                    const std::function<mr::Checked<T>(mr::Scope<>&)>& source) {
  Read<T> all;
  for (const Read<T>& own : mr::execute(config, [&](mr::Worker& worker) {
         Read<T> read;
         worker
             .dataflow("read",
                       [&](mr::Scope<>& scope) {
                         const auto [rows, bad] = source(scope);
                         rows.collect(read.rows);
                         bad.collect(read.bad);
                       })
             .wait();
         return read;
       })) {
    all.rows.insert(all.rows.end(), own.rows.begin(), own.rows.end());
    all.bad.insert(all.bad.end(), own.bad.begin(), own.bad.end());
  }
  std::sort(all.rows.begin(), all.rows.end());
  std::ranges::sort(all.bad, {}, &mr::BadRow::line);
  return all;
}

template <class T = Sale>
Read<T> csv_of(std::string_view text, const mr::CsvOptions& options = {},
               const mr::Config& config = group(1), const mr::TextOptions& parts = {}) {
  const Scratch scratch;
  const mr::TextFiles files({scratch.write("in.csv", text)}, parts);
  return run_checked<T>(
      config, [&](mr::Scope<>& scope) { return mr::try_read_csv<T>(scope, files, options); });
}

}  // namespace formats_test
