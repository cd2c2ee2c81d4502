#include "core/checkpoint/convert/convert.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "core/checkpoint/convert/choice.h"
#include "core/checkpoint/convert/conversion.h"
#include "core/checkpoint/convert/library_names.h"
#include "core/checkpoint/convert/model_folder.h"
#include "core/checkpoint/convert/sort_columns.h"
#include "core/checkpoint/module_state.h"
#include "core/checkpoint/read/access.h"
#include "core/checkpoint/read/open.h"
#include "core/checkpoint/read/read.h"
#include "core/checkpoint/rules.h"
#include "core/checkpoint/text_arrays.h"
#include "core/checkpoint/write/save.h"
#include "core/file/unread.h"
#include "core/item/text_array.h"
#include "core/quant/quant.h"
#include "core/value/typed.h"

namespace tensorspan {
namespace {

/// Entries are read this many bytes at a time, so that small entries decode in parallel. Each entry counts for
/// `kEntryOverhead` more than its size.
constexpr uint64_t kBatchBytes = uint64_t{16} << 20;
constexpr uint64_t kEntryOverhead = 1024;

uint64_t count_of(const Dims& shape) {
  uint64_t count = 1;
  for (const int64_t dim : shape) count *= static_cast<uint64_t>(dim);
  return count;
}

uint64_t length_after(const Entry& entry, const Change& change) {
  if (change.kind == Change::Kind::Quantize) return count_of(packed_shape(*change.blocks, entry.shape));
  if (change.kind == Change::Kind::Dequantize) return count_of(entry.shape) * info(change.dtype).item_size;
  uint64_t length = 0;
  for (const StoredPart& part : entry.parts) {
    const DType dtype = entry.is_sparse() && part.role != "values" ? DType::Int64
                        : change.kind == Change::Kind::Cast        ? change.dtype
                                                                   : part.dtype;
    length += part.has_unknown_length ? part.stored_size : count_of(part.shape) * info(dtype).item_size;
  }
  return length;
}

/// A large run of numbers or blocks stays unread, since transforms and writers fetch a little of it at a time.
void fetch_unless_streamed(Item& item) {
  const bool is_run = (item.is_plain() && item.dtype != "bool") || item.layout == layout::kQuantized;
  for (Item::Part& part : item.parts) {
    const bool is_streamed = is_run && part.tensor.is_contiguous() && part.tensor.byte_length() > kBatchBytes;
    if (!is_streamed) part.tensor = fetch(part.tensor);
  }
}

class StoredItems final : public ItemSource {
 public:
  StoredItems(Conversion& conversion, Task& task) : conversion_(conversion), index_(conversion.index) {
    reading_.parent = &task;
  }

  size_t count() const override { return index_.entries.size(); }
  Description description(size_t position) const override { return conversion_.description(position); }
  size_t original(size_t position) const override { return index_.entries[position].alias_of.value_or(position); }
  uint64_t byte_length(size_t position) const override {
    return length_after(index_.entries[position], conversion_.changes[position]);
  }
  /// `fit_to_target` has checked every item already.
  void check(size_t) const override {}

  void read(std::span<const size_t> positions, const Sink& sink) override {
    if (!std::exchange(has_checked_files_, true)) {
      for (const auto& check_file : index_.file_checks) check_file(reading_);
    }
    const ExpectedReads expected = expect_entries(index_, positions);
    while (!positions.empty()) {
      size_t count = 0;
      for (uint64_t size = 0; count < positions.size(); ++count) {
        size += length_after(index_.entries[positions[count]], {}) + kEntryOverhead;
        if (count > 0 && size > kBatchBytes) break;
      }
      std::vector<Item> items = read_items(index_, positions.first(count),
                                           {.verify = true, .raw = RawAccess::Defer, .kept = &kept_}, reading_);
      for (size_t at = 0; at < count; ++at) {
        fetch_unless_streamed(items[at]);
        check_read(items[at], positions[at]);
        sink(changed(std::move(items[at]), positions[at]));
      }
      positions = positions.subspan(count);
    }
    // Another program may have made the target meanwhile.
    if (!conversion_.options.overwrite) check_vacant(conversion_.destination);
  }

 private:
  void check_read(const Item& item, size_t position) const {
    try {
      // `read_items` has checked the sparse items.
      if (!item.is_sparse()) check_item(item);
    } catch (const Error& error) {
      fail(Code::Format, "Cannot read ", quote(index_.entries[position].name), " from ", index_.path, ": ",
           error.what());
    }
  }

  Item changed(Item item, size_t position) {
    const std::string& name = conversion_.naming.names[position];
    Losses losses{.allows_overflow = conversion_.options.allow_overflow};
    try {
      item = transform(std::move(item), conversion_.changes[position], losses, reading_);
    } catch (const Error& error) {
      if (error.code() == Code::Aborted) throw;
      fail(error.code(), "Cannot convert ", quote(name), " of ", index_.path, ": ", error.what());
    }
    if (item.layout == layout::kCsr && is_pytorch(*conversion_.destination.format)) sort_columns(item);
    if (losses.has_overflow)
      conversion_.notes.add("overflow", "Values that " + item.dtype + " cannot hold became infinite or NaN", name);
    if (losses.has_underflow)
      conversion_.notes.add("underflow", "Values that underflow in " + item.dtype + " became zero", name);
    return item;
  }

  Conversion& conversion_;
  const Index& index_;
  /// Reading has a task of its own, since progress counts only the bytes that are written.
  Task reading_;
  KeptStorages kept_;
  bool has_checked_files_ = false;
};

Value merged(Value metadata, const Value& over) {
  std::unordered_map<std::string, size_t> positions;
  for (size_t at = 0; at < metadata.children.size(); at += 2) positions.emplace(metadata.children[at].text, at);
  for (size_t at = 0; at < over.children.size(); at += 2) {
    const auto found =
        over.children[at].is(Value::Kind::Text) ? positions.find(over.children[at].text) : positions.end();
    if (found != positions.end()) {
      metadata.children[found->second + 1] = over.children[at + 1];
    } else {
      metadata.children.insert(metadata.children.end(), {over.children[at], over.children[at + 1]});
    }
  }
  return metadata;
}

/// Puts the arrays of text under `value` among the plain values, for a target that has no such arrays.
void keep_text_as_lists(Conversion& conversion, Value& value, uint64_t& budget, Task& reading) {
  for (Value& child : value.children) keep_text_as_lists(conversion, child, budget, reading);
  const auto position = static_cast<size_t>(value.integer);
  if (!value.is(Value::Kind::Item) || !conversion.index.entries[position].is_text()) return;
  const std::string& name = conversion.index.entries[position].name;
  try {
    value = text_array::to_lists(read_items(conversion.index, {&position, 1}, {.verify = true}, reading)[0], budget);
  } catch (const Error& error) {
    if (error.code() != Code::Unsupported) throw;
    const bool is_sentence = std::string_view(error.what()).starts_with("Cannot ");
    fail(error.code(), is_sentence ? "" : "Cannot convert " + quote(name) + " of " + conversion.index.path + ": ",
         error.what(), " To leave it out, use the option exclude.");
  }
  conversion.notes.add("nesting", "Arrays of text become lists, among the plain values", name);
}

/// Whether the options would change a tensor that is to stay as it is. Blocks are still decoded.
bool is_spared(const Conversion& conversion, const Choice& choice, size_t position) {
  const Entry& entry = conversion.index.entries[position];
  if (!choice.is_left_alone[position] || entry.layout == layout::kQuantized) return false;
  // A mix has a fallback for the rows that the general rules pass over.
  if (!conversion.options.mix.empty() && entry.shape.size() >= 2) return true;
  Notes unused;
  return choose_change("", entry, conversion.options, unused).kind != Change::Kind::None;
}

void choose_changes(Conversion& conversion, const Choice& choice) {
  const ConvertOptions& options = conversion.options;
  const Format& target = *conversion.destination.format;
  conversion.changes.resize(conversion.index.entries.size());
  std::vector<size_t> reached;
  for (const size_t position : conversion.naming.order) {
    if (is_spared(conversion, choice, position)) {
      conversion.notes.add("optimizer", "Optimizer state keeps its dtype, unless the option include selects it",
                           conversion.naming.names[position]);
    } else {
      reached.push_back(position);
    }
  }
  if (target.model_rules && target.model_rules->choose_changes(conversion, reached)) return;
  if (!options.mix.empty()) {
    fail(Code::InvalidArgument, "Cannot save ", conversion.target, ": ", options.mix,
         " is a mix of types for llama.cpp, which does not read ", target.name, ". Choose one type, such as ",
         options.quantize->name, ".");
  }
  for (const size_t position : reached) {
    conversion.changes[position] =
        choose_change(conversion.naming.names[position], conversion.index.entries[position], options, conversion.notes);
  }
}

/// The mix, or else the dtype that most elements of the matrices have, if converting changes any matrix.
std::optional<std::string> new_main_dtype(const Conversion& conversion) {
  const auto is_matrix = [&](size_t position) { return conversion.index.entries[position].shape.size() >= 2; };
  const auto is_changed_matrix = [&](size_t position) {
    return is_matrix(position) && conversion.changes[position].kind != Change::Kind::None;
  };
  if (std::ranges::none_of(conversion.naming.order, is_changed_matrix)) return {};
  if (!conversion.mix.empty()) return std::string(conversion.mix);
  std::map<std::string, uint64_t> counts;
  for (const size_t position : conversion.naming.order) {
    if (!is_matrix(position)) continue;
    const Description item = conversion.description(position);
    counts[item.dtype] += count_of(item.shape);
  }
  return std::ranges::max_element(counts, {}, [](const auto& pair) { return pair.second; })->first;
}

Value metadata_for(const Conversion& conversion, Value metadata) {
  const Format* target = conversion.destination.format;
  if (conversion.index.constants) metadata.take(kConstantsKey);
  metadata = unpacked_metadata(std::move(metadata));
  if (target->folder_metadata && conversion.index.is_folder)
    metadata = merged(target->folder_metadata(conversion.index.path), metadata);
  if (const std::optional<std::string> dtype = new_main_dtype(conversion)) {
    for (const Format* format : conversion.formats.rows) {
      if (format->record_main_dtype) format->record_main_dtype(metadata, *dtype, format == target);
    }
  }
  if (conversion.options.changes_names() && is_pytorch(*conversion.index.format))
    mark_as_pytorch_weights(metadata, *target);
  Value given = conversion.options.write.metadata;
  if (target->model_rules) given = target->model_rules->type_given_metadata(std::move(given), metadata);
  return merged(std::move(metadata), given);
}

/// Where the whole source is a module, stores its tensors under their `state_dict()` names. The nesting still has the
/// module, and refers to them by those. Returns whether it has changed the names.
bool name_as_state_dict(Conversion& conversion) try {
  if (!is_module(conversion.root) || conversion.destination.format->abilities("").holds_structure) return false;
  const Value state = state_dict_of(conversion.root, SharedValues(conversion.root));
  std::vector<std::string>& names = conversion.naming.names;
  const std::unordered_set<std::string> taken(names.begin(), names.end());
  // A tied tensor ends up with its first name.
  for (size_t at = state.children.size(); at > 0; at -= 2) {
    const std::string& name = state.children[at - 2].text;
    const Value& tensor = state.children[at - 1];
    if (tensor.is(Value::Kind::Item) && !taken.contains(name)) names[static_cast<size_t>(tensor.integer)] = name;
  }
  conversion.notes.add("module",
                       "The whole module is kept. To write only its state_dict(), set the option root to \"\"");
  return true;
} catch (const Error&) {
  // Only Python could tell those names, so the tensors keep their paths.
  return false;
}

Report report_of(Conversion& conversion, const StoredItems& items, Choice& choice) {
  Report report{.format = conversion.destination.format->name,
                .tensors = conversion.naming.order.size(),
                .excluded = choice.excluded,
                .notes = std::move(conversion.notes),
                .untied = std::move(choice.untied)};
  for (const size_t position : conversion.naming.order) {
    const Change::Kind kind = conversion.changes[position].kind;
    report.bytes += items.byte_length(position);
    report.cast += kind == Change::Kind::Cast;
    report.quantized += kind == Change::Kind::Quantize;
    report.dequantized += kind == Change::Kind::Dequantize;
  }
  return report;
}

Value report_to_value(const Report& report) {
  Value dict = Value::of(Value::Kind::Dict);
  dict.append("format", Value::from_text(std::string(report.format)));
  dict.append("tensors", Value::from_uint(report.tensors));
  dict.append("bytes", Value::from_uint(report.bytes));
  dict.append("cast", Value::from_uint(report.cast));
  dict.append("quantized", Value::from_uint(report.quantized));
  dict.append("dequantized", Value::from_uint(report.dequantized));
  dict.append("excluded", Value::from_uint(report.excluded));
  dict.append("notes", report.notes.to_value());
  return dict;
}

}  // namespace

Report convert_tensors(const FormatTable& formats, const Index& source, const std::string& to,
                       const ConvertOptions& options, Task& task) {
  Destination destination = locate_destination(formats, to, options.write);
  check_spares_program(source, destination.path);
  if (!options.overwrite) check_vacant(destination);
  Notes notes;
  Choice choice = choose_tensors(source, options, notes);
  const Index& index = choice.untied_index ? *choice.untied_index : source;
  Conversion conversion{formats, options,       index,           to, std::move(destination), std::move(choice.root), {},
                        {},      options.write, std::move(notes)};
  if (!conversion.destination.format->abilities("").holds_text) {
    uint64_t budget = kTextListBudget;
    Task reading;
    reading.parent = &task;
    keep_text_as_lists(conversion, conversion.root, budget, reading);
  }
  conversion.naming = name_items(conversion.root, index.entries.size());
  std::span<const std::string> own_names;
  if (name_as_state_dict(conversion)) own_names = conversion.naming.names;
  choose_changes(conversion, choice);
  for (const size_t position : conversion.naming.order)
    conversion.changes[position].drops_attributes = choice.is_detached[position];
  conversion.write.metadata = metadata_for(conversion, index.metadata);
  fit_to_target(conversion);

  StoredItems items(conversion, task);
  save_items(formats, to, std::move(conversion.root), items, conversion.write, task, own_names);
  return report_of(conversion, items, choice);
}

Value convert_checkpoint(const FormatTable& formats, const Index& index, const std::string& to,
                         const ConvertOptions& options, Task& task) {
  ConvertOptions rest = options;
  if (const std::optional<Index> constants = take_constants(index, rest))
    return report_to_value(convert_tensors(formats, *constants, to, rest, task));
  return report_to_value(index.is_folder ? convert_folder(formats, index, to, options, task)
                                         : convert_file(formats, index, to, options, task));
}

Value convert_checkpoint(const FormatTable& formats, const std::string& from, const std::string& to,
                         const ConvertOptions& options, Task& task) {
  if (const std::optional<Report> report = convert_pipeline(formats, from, to, options, task))
    return report_to_value(*report);
  return convert_checkpoint(formats, open_checkpoint(formats, from), to, options, task);
}

}  // namespace tensorspan
