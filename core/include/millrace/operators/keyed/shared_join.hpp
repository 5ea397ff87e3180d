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

/// The rows of times that are not complete.
template <class T, class Time>
struct OpenRowsKeeper {
  using Series = Types<T>;

  void save(Saving& saving) {
    if (first) {
      save_times<Time>(saving, open, [&](RecordList<T>& rows) { save_list(saving, 0, rows); });
    }
  }
  void load(const Piece& piece) {
    if (builds) {
      load_list<T>(piece, state_of<Time>(piece, open, owner));
    }
  }

  const Operator& owner;
  kit::PerTime<Time, RecordList<T>>& open;
  bool first;
  bool builds;
};

/// The stream of a table's images, and the insides of the operator that builds them.
template <class T, class Time>
struct TableImages {
  Stream<TableImage<T>, Time> stream;
  OpenRowsKeeper<T, Time> builder;
  TableRows<T>& rows;
};

template <class T, class Time, class KeyOf>
TableImages<T, Time> add_table_images(const Stream<T, Time>& stream, const KeyOf& key,
                                      Where where) {
  const Sharers sharers = sharers_of(stream.scope().worker().fabric());
  const auto rows = add_batch_exchange(stream, {"ToEachNode", where}, [&](Edge& edge) {
    return make_multicaster(edge, sharers.builders);
  });
  OperatorBuilder<Time> builder(stream.scope(), {"SharedTable", where});
  auto& input = builder.input(rows, Wake::while_holding);
  auto output = builder.template output<TableImage<T>>();
  auto& open = builder.template listed_state<kit::PerTime<Time, RecordList<T>>>("open times");
  auto& table = builder.template listed_state<TableRows<T>>("rows");
  const std::size_t index = stream.scope().index();
  const OpenRowsKeeper<T, Time> keeper{builder.own(), open, index == 0,
                                       index == sharers.neighbours[0]};
  keep_state<Time>(builder.own(), {"open times", Reach::all_times, {}, Spread::everywhere}, keeper);
  builder.build([&input, &port = output.port, &open, &table, key_of = key]() mutable {
    const auto send = [&](const Capability<Time>& capability, RecordList<T>& more, std::size_t&) {
      if (port.throttled()) {
        return false;
      }
      for (std::size_t i = 0; i < more.size(); ++i) {
        table.records.add(more[i]);
      }
      table.index.extend(table.records.all(), key_of);
      const IndexView view = table.index.view();
      port.at(capability)
          .give(table.records.all(), view.slots, view.earlier, view.mask, view.unique);
      return true;
    };
    if (open.for_each_complete(input, send)) {
      for (auto& batch : input) {
        open.at(batch.time(), port, batch).add_all(batch);
      }
    }
  });
  return {
      add_batch_exchange(output.stream, {"Share", where},
                         [&](Edge& edge) { return make_multicaster(edge, sharers.neighbours); }),
      keeper, table};
}

/// A worker's view of the table.
template <class U, class Time>
struct LatestImage {
  [[nodiscard]] std::size_t size() const { return rows_by_time.size(); }

  Batch<TableImage<U>> batch;
  ArenaMap<Time, std::size_t> rows_by_time;
  bool restored = false;  // The next image is the one that it had, and of no new time.
};

/// The table is saved from worker 0's image, which outlives the operator that built it. That
/// operator gets the rows back, and sends them at the first time, which is long complete.
template <class U, class Time>
struct ImageKeeper {
  using Series = Types<U, std::pair<Time, std::uint64_t>>;

  void save(Saving& saving) {
    if (builder.first && !latest->batch.empty()) {
      save_records<U>(saving, 0, saved_rows, std::get<0>(latest->batch[0]));
      SavedStart anew;
      const std::vector<std::pair<Time, std::uint64_t>> times(latest->rows_by_time.begin(),
                                                              latest->rows_by_time.end());
      save_records<std::pair<Time, std::uint64_t>>(saving, 1, anew, times);
    }
  }
  void load(const Piece& piece) {
    if (piece.series == 1) {
      const auto times = records_in<std::pair<Time, std::uint64_t>>(piece);
      latest->rows_by_time.insert(times.begin(), times.end());
      latest->restored = true;
    } else if (builder.builds) {
      load_list<U>(piece, [this]() -> RecordList<U>& { return rows.records; });
      builder.open.restored(TimestampTraits<Time>::minimum(), builder.owner.outputs[0]);
    }
  }
  [[nodiscard]] bool settled() const { return !latest->restored; }

  OpenRowsKeeper<U, Time> builder;
  TableRows<U>& rows;
  LatestImage<U, Time>* latest;
  SavedStart saved_rows{};
};

template <class T, class Time>
struct WaitingKeeper {
  using Series = Types<T>;

  void save(Saving& saving) {
    save_times<Time>(saving, open, [&](JoinRecords<T>& own) { save_list(saving, 0, own.records); });
  }
  void load(const Piece& piece) {
    auto state = state_of<Time>(piece, open, owner);
    load_list<T>(piece, [&]() -> RecordList<T>& { return state().records; });
  }

  const Operator& owner;
  kit::PerTime<Time, JoinRecords<T>>& open;
};

template <class T, class U, class Time, class KeyOf, class TableKeyOf, class Rule>
struct SharedJoin {
  using Waiting = JoinRecords<T>;

  void operator()() {
    for (auto& image : images) {
      if (!std::exchange(latest.restored, false)) {
        rows_by_time.emplace(image.time(), std::get<0>(image[0]).size());
      }
      latest.batch = std::move(image);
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
           !holding.holds(kept_bytes, images.edge().records_pulled, operator_of(output))) {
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
    const auto [rows, slots, earlier, mask, unique] = latest.batch[0];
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
  LatestImage<U, Time>& latest;
  ArenaMap<Time, std::size_t>& rows_by_time = latest.rows_by_time;
  std::size_t kept_bytes = 0;  // Since the table last let records through.
};

template <class Rule, class Time, class Left, class Right>
Stream<typename Rule::Out, Time> add_shared_join(const Left& left, const Right& table,
                                                 const Name& name, Rule rule) {
  using T = typename Left::record_type;
  using U = typename Right::record_type;
  const auto images = add_table_images(table.stream, table.key_of, name.where);
  OperatorBuilder<Time> builder(left.stream.scope(), name);
  auto& records = builder.input(left.stream, Wake::always);
  auto& tables = builder.input(images.stream, Wake::while_holding);
  auto output = builder.template output<typename Rule::Out>();
  auto& open = builder.template listed_state<kit::PerTime<Time, JoinRecords<T>>>("open times");
  auto& latest = builder.template listed_state<LatestImage<U, Time>>("table times");
  keep_state<Time>(builder.own(), {"rows", Reach::one_record, {}, Spread::everywhere},
                   ImageKeeper<U, Time>{images.builder, images.rows, &latest});
  keep_state<Time>(builder.own(), {"open times", Reach::one_record, {}, Spread::anywhere},
                   WaitingKeeper<T, Time>{builder.own(), open});
  builder.build(SharedJoin<T, U, Time, decltype(left.key_of), decltype(table.key_of), Rule>{
      records, tables, output.port, open, left.key_of, table.key_of, std::move(rule),
      Holding(left.stream.scope().worker().fabric()), latest});
  return std::move(output.stream);
}

}  // namespace millrace::detail
