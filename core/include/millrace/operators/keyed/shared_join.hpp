// Joins to a table that the workers of a node share. The other side stays where it is.
//
// One worker of each node gets all rows. For each time that brings some, it writes the whole table
// and its index into one buffer, and lends that to its neighbours as any batch is lent. They read
// it in place, and it goes home when the last has moved on to a later one. Rows are only appended,
// so the table of an earlier time is the start of the latest.
#pragma once

#include <millrace/operators/keyed/aggregate.hpp>
#include <millrace/operators/keyed/matching.hpp>

namespace millrace::detail {

/// The extent of such a table.
struct SharedTable {};

struct Sharers {
  std::vector<std::size_t> builders;    // The first worker of each process on each node.
  std::vector<std::size_t> neighbours;  // This worker's, with itself.
};
Sharers sharers_of(const Fabric& fabric);

/// The rows, and the parts of an `IndexView`.
template <class T>
using TableImage = std::tuple<std::vector<T>, std::vector<std::uint32_t>,
                              std::vector<std::uint32_t>, std::uint32_t, bool>;

template <class T>
struct TableRows {
  [[nodiscard]] std::size_t size() const { return records.size(); }
  [[nodiscard]] std::size_t bytes() const { return records.bytes() + index.bytes(); }
  RecordList<T> records;
  KeyIndex index;
};

template <class T, class Time, class KeyOf>
Stream<TableImage<T>, Time> add_table_images(const Stream<T, Time>& stream, const KeyOf& key,
                                             Where where) {
  const Sharers sharers = sharers_of(stream.scope().worker().fabric());
  const auto rows = add_batch_exchange(stream, {"ToEachNode", where}, [&](Edge& edge) {
    return make_multicaster(edge, sharers.builders);
  });
  OperatorBuilder<Time> builder(stream.scope(), {"SharedTable", where});
  auto& input = builder.input(rows, Wake::while_holding);
  auto output = builder.template output<TableImage<T>>();
  auto& open = builder.template state<kit::PerTime<Time, RecordList<T>>>("open times");
  auto& table = builder.template state<TableRows<T>>("rows");
  builder.build([&input, &port = output.port, &open, &table, key_of = key]() mutable {
    const auto send = [&](const Capability<Time>& capability, RecordList<T>& more, std::size_t&) {
      if (port.throttled()) {
        return false;
      }
      for (std::size_t i = 0; i < more.size(); ++i) {
        table.records.add(more[i]);
      }
      table.index.extend(table.records.all(), key_of);
      const IndexView index = table.index.view();
      port.at(capability)
          .give(table.records.all(), index.slots, index.earlier, index.mask, index.unique);
      return true;
    };
    if (open.for_each_complete(input, send)) {
      for (auto& batch : input) {
        open.at(batch.time(), port, batch).add_all(batch);
      }
    }
  });
  return add_batch_exchange(output.stream, {"Share", where},
                            [&](Edge& edge) { return make_multicaster(edge, sharers.neighbours); });
}

template <class T, class U, class Time, class KeyOf, class TableKeyOf, class Rule>
struct SharedJoin {
  using Waiting = JoinRecords<T>;

  void operator()() {
    for (auto& image : images) {
      rows_by_time.emplace(image.time(), std::get<0>(image[0]).size());
      latest = std::move(image);
    }
    kit::Pace pace(output);
    const auto send = [&](const Capability<Time>& capability, Waiting& waiting, std::size_t&) {
      holding.release();
      kept_bytes = 0;
      auto session = output.at(capability);
      return waiting.probing.template probe<true>(waiting.records.all(), key_of,
                                                  table_at(capability.time()), rule, session, pace);
    };
    while (open.for_each_complete(images, send) &&
           !holding.holds(kept_bytes, images.edge().records_pulled, output.activator())) {
      const auto batch = input.next();
      if (!batch) {
        break;
      }
      open.at(batch->time(), output, *batch).records.add_all(*batch);
      kept_bytes += batch->buffer().size();
    }
    while (rows_by_time.size() > 1 && needs_none_before(std::next(rows_by_time.begin())->first)) {
      rows_by_time.erase(rows_by_time.begin());
    }
  }

  [[nodiscard]] bool needs_none_before(const Time& time) const {
    return input.frontier().reached(time) && (open.empty() || !(open.first() < time));
  }

  Indexed<Records<U>, TableKeyOf> table_at(const Time& time) {
    const auto later = rows_by_time.upper_bound(time);
    if (later == rows_by_time.begin()) {
      return {{}, table_key_of, {}};
    }
    const auto [rows, slots, earlier, mask, unique] = latest[0];
    return {rows, table_key_of, {slots, earlier, mask, unique}, nullptr, std::prev(later)->second};
  }

  InputPort<T, Time>& input;
  InputPort<TableImage<U>, Time>& images;
  OutputPort<typename Rule::Out, Time>& output;
  kit::PerTime<Time, Waiting>& open;
  KeyOf key_of;
  TableKeyOf table_key_of;
  Rule rule;
  Holding holding;
  std::size_t kept_bytes = 0;  // Since the table last let records through.
  Batch<TableImage<U>> latest{};
  ArenaMap<Time, std::size_t> rows_by_time{};
};

template <class Rule, class Time, class Left, class Right>
Stream<typename Rule::Out, Time> add_shared_join(const Left& left, const Right& table,
                                                 const Name& name, Rule rule) {
  using Logic = SharedJoin<typename Left::record_type, typename Right::record_type, Time,
                           decltype(left.key_of), decltype(table.key_of), Rule>;
  const auto images = add_table_images(table.stream, table.key_of, name.where);
  OperatorBuilder<Time> builder(images.scope(), name);
  auto& records = builder.input(left.stream, Wake::always);
  auto& tables = builder.input(images, Wake::while_holding);
  auto output = builder.template output<typename Rule::Out>();
  builder.build(
      Logic{records, tables, output.port,
            builder.template state<kit::PerTime<Time, typename Logic::Waiting>>("open times"),
            left.key_of, table.key_of, std::move(rule), Holding(images.scope().worker().fabric())});
  return std::move(output.stream);
}

}  // namespace millrace::detail
