// What `ls`, `top` and `explain` share: words for what was seen, and their JSON.
#pragma once

#include <millrace/shm/groups.hpp>
#include <millrace/shm/streams/inspect.hpp>

#include "command.hpp"
#include "watch/table.hpp"

namespace millrace::cli {

Option group_option();
Option wait_option(std::string_view otherwise);
/// The value of an option that is given in seconds.
detail::GroupWatch::Duration seconds_from(const Arguments& arguments, std::string_view name,
                                          double otherwise);

std::string_view state_word(detail::GroupInfo::State state);
/// As in "main.cpp:12".
std::string place_text(const detail::OperatorName& name);
/// Such as "waiting" or "stuck in Count".
std::string activity_text(const detail::WorkerSample& worker);
/// The workers that have neither answered nor returned.
bool is_silent(const detail::WorkerSample& worker);

TextTable streams_table(const std::vector<detail::StreamInfo>& streams);

/// In Prometheus's text format. `group` is null if only streams are shown.
std::string top_metrics(const detail::GroupInfo* group, const detail::GroupSample& sample,
                        const std::vector<detail::StreamInfo>& streams);

// Each gives one line.
std::string listing_json(const std::vector<detail::GroupInfo>& groups,
                         const std::vector<detail::StreamInfo>& streams);
/// `group` is null if only streams are shown.
std::string top_json(const detail::GroupInfo* group, const detail::GroupSample& sample,
                     const std::vector<detail::StreamInfo>& streams);
std::string explanation_json(const detail::GroupInfo& group, const detail::GroupSample& sample);

}  // namespace millrace::cli
