#include "core/checkpoint/write/save.h"

#include <algorithm>
#include <numeric>

#include "core/checkpoint/nesting.h"
#include "core/checkpoint/origin_table.h"
#include "core/checkpoint/rules.h"
#include "core/checkpoint/structure.h"
#include "core/checkpoint/write/file_set.h"
#include "core/checkpoint/write/write.h"
#include "core/item/download.h"
#include "core/quant/quant.h"
#include "core/value/origin.h"
#include "core/value/references.h"

namespace tensorspan {
namespace {

constexpr size_t kUnassigned = SIZE_MAX;

/// Runs one save. It checks all that can be refused before it writes any file.
class Saver {
 public:
  /// `target` is a path or an `Output`.
  Saver(const FormatTable& formats, auto& target, ItemSource& source, const WriteOptions& options, Task& task)
      : source_(source), task_(task), files_(formats, target, options), planned_at_(source.count(), kUnassigned) {}

  void save(Value root, std::span<const std::string> names) {
    files_.explain(nullptr, [&] {
      const bool is_flat_dict = is_flat(root);
      const Abilities& abilities = files_.abilities();
      plan_.reserve(source_.count());
      const bool writes_origins = files_.writer().holds_origins() && origin::is_in(root);
      if (is_flat_dict) {
        plan_flat(root, abilities.holds_aliases && !writes_origins);
      } else {
        plan_nested(root, names);
      }
      task_.total_bytes += split();
      const bool has_index = shard_starts_.size() > 1 || files_.needs_index();
      // A format's own ties cannot reach from one shard to another.
      if (has_index &&
          std::ranges::any_of(plan_, [](const Planned& planned) { return planned.alias_of.has_value(); })) {
        plan_flat(root, false);
        split();
      }
      contents_.metadata = files_.metadata();
      std::string nesting;
      if (!is_flat_dict || plan_.size() < root.children.size() / 2 || (writes_origins && !has_index)) {
        Value structure = root;
        if (!is_flat_dict && (has_index || !files_.writer().holds_origins())) set_origins_aside(structure);
        for_each_position(structure,
                          [&](int64_t& position) { position = static_cast<int64_t>(planned_at_[original(position)]); });
        if (abilities.holds_structure && !has_index) {
          contents_.structure = std::move(structure);
        } else {
          nesting = to_nesting_json(structure, names_in(plan_));
        }
      }
      // The nesting JSON of a set goes to the shard index, so that each shard is an ordinary file. Splits have no shard
      // index.
      if ((!has_index || files_.has_splits()) && !nesting.empty()) {
        contents_.metadata.append(std::string(kNestingKey), Value::from_text(std::exchange(nesting, {})));
      }
      // The structure is freed, since the writer is about to need as much memory again.
      root = {};
      write_files();
      files_.commit(std::move(nesting), task_);
    });
  }

 private:
  static std::vector<std::string> names_in(std::span<const Planned> plan) {
    std::vector<std::string> names;
    names.reserve(plan.size());
    for (const Planned& planned : plan) names.push_back(planned.name);
    return names;
  }

  /// A bare tensor, like a flat dict, keeps no origins: its file is to be as any library would write it.
  void set_origins_aside(Value& structure) {
    copy_shared_data(structure);
    std::string table = structure.is(Value::Kind::Item) ? "" : to_origin_table(structure);
    if (!table.empty()) contents_.metadata.append(std::string(kOriginsKey), Value::from_text(std::move(table)));
  }

  size_t original(int64_t position) const {
    if (static_cast<uint64_t>(position) >= source_.count()) fail(Code::InvalidArgument, "it refers to no tensor.");
    return source_.original(static_cast<size_t>(position));
  }

  void plan(std::string name, size_t position) {
    const Description description = source_.description(position);
    files_.explain(&name, [&] {
      source_.check(position);
      check_storable(files_.writer(), name, description, files_.encoding());
    });
    const size_t first = planned_at_[position];
    if (first == kUnassigned) planned_at_[position] = plan_.size();
    plan_.push_back({&source_, position, std::move(name), source_.byte_length(position),
                     first == kUnassigned ? std::nullopt : std::optional(first)});
  }

  void plan_flat(const Value& root, bool holds_aliases) {
    plan_.clear();
    std::ranges::fill(planned_at_, kUnassigned);
    for (size_t at = 0; at < root.children.size(); at += 2) {
      const size_t position = original(root.children[at + 1].integer);
      if (holds_aliases || planned_at_[position] == kUnassigned) plan(root.children[at].text, position);
    }
  }

  void plan_nested(Value root, std::span<const std::string> names) {
    for_each_position(root, [&](int64_t& position) { position = static_cast<int64_t>(original(position)); });
    Naming naming = name_items(root, source_.count());
    for (const size_t position : naming.order)
      plan(names.empty() ? std::move(naming.names[position]) : names[position], position);
  }

  /// Divides the plan into shards, and returns the bytes of them all.
  uint64_t split() {
    shard_starts_ = {0};
    uint64_t filled = 0;
    uint64_t total = 0;
    for (size_t at = 0; at < plan_.size(); ++at) {
      const uint64_t size = plan_[at].alias_of ? 0 : plan_[at].byte_length;
      if (files_.starts_shard(at - shard_starts_.back(), filled, size)) {
        shard_starts_.push_back(at);
        filled = 0;
      }
      filled += size;
      total += size;
    }
    return total;
  }

  void write_files() {
    for (size_t shard = 0; shard < shard_starts_.size(); ++shard) {
      if (shard > 0) {
        files_.next_shard(task_);
        contents_.metadata = files_.metadata();
      }
      if (shard_starts_.size() > 1 || files_.needs_index()) contents_.shard = {shard, shard_starts_.size()};
      write_file(shard_starts_[shard], shard + 1 < shard_starts_.size() ? shard_starts_[shard + 1] : plan_.size());
    }
  }

  void write_file(size_t start, size_t end) {
    const auto plan = std::span(plan_).subspan(start, end - start);
    FormatWriter& writer = files_.writer();
    if (contents_.structure) contents_.names = names_in(plan);
    std::vector<size_t> order = writer.begin(contents_, plan);
    if (order.empty()) {
      order.resize(plan.size());
      std::iota(order.begin(), order.end(), size_t{0});
    }

    // The writer's order may put a tied name before its original, so the data goes under whichever comes first.
    std::vector<size_t> stored_as(plan.size(), kUnassigned);
    std::vector<size_t> positions;
    for (const size_t at : order) {
      size_t& stored = stored_as[plan[at].alias_of.value_or(at)];
      if (stored != kUnassigned) continue;
      stored = at;
      positions.push_back(plan[at].position);
    }
    auto next = order.begin();
    source_.read(positions, [&](const Item& item) {
      const std::string& name = plan[*next].name;
      task_.advance();
      files_.explain(&name, [&] { writer.add(name, item, files_.encoding(), task_); });
      while (++next != order.end()) {
        const size_t stored = stored_as[plan[*next].alias_of.value_or(*next)];
        if (stored == *next) break;
        writer.add_alias(plan[*next].name, plan[stored].name);
      }
    });
    for (const Planned& planned : plan) files_.record(planned.name, planned.byte_length);
  }

  ItemSource& source_;
  Task& task_;
  /// The contents and the plan outlive the format's writer, which may refer to them.
  Contents contents_;
  std::vector<Planned> plan_;
  FileSet files_;
  /// For each position in the source, the item's first position in the plan.
  std::vector<size_t> planned_at_;
  std::vector<size_t> shard_starts_;
};

class ItemsInMemory final : public ItemSource {
 public:
  ItemsInMemory(std::span<const CompactItem> items, Task& task)
      : items_(items), task_(task), originals_(find_ties(items)) {}

  size_t count() const override { return items_.size(); }
  Description description(size_t position) const override { return items_[position].expand(); }
  uint64_t byte_length(size_t position) const override { return byte_length_of(items_[position].expand()); }
  size_t original(size_t position) const override { return originals_[position]; }
  void check(size_t position) const override { check_item(items_[position].expand()); }
  void read(std::span<const size_t> positions, const Sink& sink) override {
    for (const size_t position : positions) sink(fit_for_writing(items_[position].expand(), task_));
  }

 private:
  std::span<const CompactItem> items_;
  Task& task_;
  std::vector<size_t> originals_;
};

void save_in_memory(const FormatTable& formats, const Format& format, auto& target, const std::string& path, Value root,
                    std::span<const CompactItem> items, const WriteOptions& options, Task& task,
                    OuterLists outer_lists) {
  std::vector<CompactItem> with_text = fit_text_to_format(format, path, root, items, outer_lists);
  if (!with_text.empty()) {
    with_text.insert(with_text.begin(), items.begin(), items.end());
    items = with_text;
  }
  ItemsInMemory source(items, task);
  task.advance();
  Saver(formats, target, source, options, task).save(std::move(root), {});
}

}  // namespace

uint64_t byte_length_of(const Item& item) {
  uint64_t length = 0;
  for (const Item::Part& part : item.parts) length += part.tensor.byte_length();
  return length;
}

void check_storable(const FormatWriter& writer, const std::string& name, const Description& item,
                    const Encoding& encoding) {
  if (!is_utf8(name)) fail(Code::InvalidArgument, "its name is not UTF-8.");
  for_each_position(item.attributes, [](int64_t) { fail(Code::Unsupported, "its attributes have a tensor in them."); });
  writer.check(name, item, encoding);
}

void save_items(const FormatTable& formats, const std::string& path, Value root, ItemSource& source,
                const WriteOptions& options, Task& task, std::span<const std::string> names) {
  task.advance();
  Saver(formats, path, source, options, task).save(std::move(root), names);
}

void save_checkpoint(const FormatTable& formats, const std::string& path, Value root,
                     std::span<const CompactItem> items, const WriteOptions& options, Task& task,
                     OuterLists outer_lists) {
  const Format& format = *locate_destination(formats, path, options).format;
  save_in_memory(formats, format, path, path, std::move(root), items, options, task, outer_lists);
}

void save_checkpoint(const FormatTable& formats, Output& output, Value root, std::span<const CompactItem> items,
                     const WriteOptions& options, Task& task, OuterLists outer_lists) {
  const Format& format = format_by_name(formats, options.format);
  save_in_memory(formats, format, output, output.path(), std::move(root), items, options, task, outer_lists);
}

}  // namespace tensorspan
