#include "core/base/error.h"
#include "core/checkpoint/format.h"
#include "core/checkpoint/read/read.h"
#include "core/display/heat_map.h"
#include "core/display/page.h"
#include "core/display/text.h"

namespace tensorspan::display {
namespace {

constexpr Limits kPreviewLimits{6, 32, 1 << 10};
/// This is the most that is decoded or copied from a file for one preview.
constexpr double kPreviewBytes = 1 << 20;

/// The preview is empty where the values cannot be read.
Shown preview(const std::function<Item()>& get) {
  try {
    const Item item = get();
    if (is_empty(item.shape)) return {};
    if (item.shape.empty() && !item.is_sparse()) return words(reader_of(item)(0).text);
    return {HeatMap(sample(item, kPreviewLimits)).thumbnail(96, 18), {}};
  } catch (const Error&) {
    return {};
  }
}

Row tensor_row(std::string_view name, const Description& tensor, std::optional<double> bytes, Shown preview) {
  std::string type = tensor.dtype;
  if (tensor.is_sparse() || type.empty()) type += (type.empty() ? "" : " ") + tensor.layout;
  const std::string shape = printable(to_string(tensor.shape), 60);
  return {{literal(name), std::string(kLeft) + ";min-width:10em;overflow-wrap:anywhere"},
          {literal(type, 40), kLeft},
          {words(shape), std::string(kLeft) + ";white-space:nowrap"},
          {words(bytes ? format_bytes(*bytes) : ""), kRight},
          {std::move(preview), kLeft}};
}

Cell title(const char* text, const char* style = kLeft) { return {words(text), style, true}; }

void add_rest(Page& page, size_t shown, uint64_t count, std::string_view what) {
  if (count > shown) page.line(words("… and " + plural(count - shown, "more " + std::string(what))));
}

void add_tensors(Page& page, const std::vector<Row>& rows, uint64_t count) {
  if (rows.empty()) return;
  const Cell sampled{{"Sample", {}}, kLeft, true};
  page.table({title("Name"), title("Type"), title("Shape"), title("Size", kRight), sampled}, rows);
  add_rest(page, rows.size(), count, "tensor");
}

void add_values(Page& page, const char* heading, const decltype(Collection::values)& values, uint64_t count) {
  if (values.empty()) return;
  const std::string style = std::string(kLeft) + ";min-width:8em;overflow-wrap:anywhere";
  std::vector<Row> rows;
  for (const auto& [key, value] : values) rows.push_back({{literal(key), style}, {literal(value), style}});
  page.table({title(heading), title("Value")}, rows);
  add_rest(page, rows.size(), count, "value");
}

double stored_size(const Entry& entry) {
  double bytes = 0;
  for (const StoredPart& part : entry.parts) bytes += static_cast<double>(part.stored_size);
  return bytes;
}

bool is_cheap_to_read(const Entry& entry) {
  double copied = 0;
  for (const StoredPart& given : entry.parts) {
    const StoredPart& part = given.view ? given.view->storage->whole : given;
    if (part.has_unknown_length || (part.file && !part.file->is_local())) return false;
    const size_t item_size = info(part.dtype).item_size;
    const bool is_raw = part.file && !part.pieces && !part.chunks && !part.is_big_endian;
    if (is_raw && !entry.is_sparse() && !entry.assemble) continue;
    auto size = static_cast<double>(item_size);
    for (const int64_t dim : part.shape) size *= static_cast<double>(dim);
    copied += std::max(size, static_cast<double>(part.stored_size));
  }
  return copied <= kPreviewBytes;
}

}  // namespace

Shown show_checkpoint(const Index& index) {
  double bytes = 0;
  for (const Entry& entry : index.entries) bytes += entry.alias_of ? 0 : stored_size(entry);
  Page page(
      "Checkpoint", index.path,
      std::string(index.format->name) + " · " + plural(index.entries.size(), "tensor") + " · " + format_bytes(bytes));

  std::vector<Row> rows;
  for (size_t position = 0; position < std::min(index.entries.size(), kListedTensors); ++position) {
    const Entry& entry = index.entries[position];
    Shown seen;
    if (entry.alias_of) {
      seen = words("tied to ") + literal(index.entries[*entry.alias_of].name);
    } else if (is_cheap_to_read(entry)) {
      Task task;
      seen = preview([&] { return std::move(read_items(index, {&position, 1}, {.raw = RawAccess::Defer}, task)[0]); });
    }
    rows.push_back(tensor_row(entry.name, entry, stored_size(entry), std::move(seen)));
  }
  add_tensors(page, rows, index.entries.size());

  const std::vector<Value>& pairs = index.metadata.children;
  decltype(Collection::values) values;
  for (size_t at = 0; at + 1 < pairs.size() && values.size() < kListedValues; at += 2) {
    values.emplace_back(format_value(pairs[at]), format_value(pairs[at + 1]));
  }
  add_values(page, "Metadata", values, pairs.size() / 2);
  return page.finish();
}

Shown show_collection(const Collection& collection) {
  Page page((collection.is_whole ? "" : "At least ") + plural(collection.tensor_count, "tensor"), {}, {});
  std::vector<Row> rows;
  for (const auto& [name, subject] : collection.tensors) {
    const Item& item = subject.item;
    std::optional<double> bytes;
    for (const Item::Part& part : item.parts)
      bytes = bytes.value_or(0) + static_cast<double>(part.tensor.byte_length());
    rows.push_back(tensor_row(name, item, bytes, subject.refusal.empty() ? preview([&] { return item; }) : Shown{}));
  }
  add_tensors(page, rows, collection.tensor_count);
  add_values(page, "Other", collection.values, collection.value_count);
  return page.finish();
}

}  // namespace tensorspan::display
