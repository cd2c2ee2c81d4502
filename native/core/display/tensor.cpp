#include "core/base/error.h"
#include "core/compute/statistics.h"
#include "core/cuda/device.h"
#include "core/display/heat_map.h"
#include "core/display/page.h"
#include "core/display/text.h"
#include "core/quant/quant.h"

namespace tensorspan::display {
namespace {

constexpr int64_t kTableRows = 24;
constexpr int64_t kTableColumns = 16;
constexpr int64_t kStoredRows = 10;
constexpr Limits kMapLimits{96, 96, 1 << 16};
constexpr int64_t kMapPixels = 288;
/// Up to this many elements, all are read for the statistics.
constexpr int64_t kMeasured = 1 << 22;

const char* kind_of(const Subject& subject) {
  const Item& item = subject.item;
  if (item.is_sparse()) return "SparseTensor";
  if (item.layout == layout::kQuantized) return "QuantizedTensor";
  return item.is_plain() || !subject.refusal.empty() ? "Tensor" : "RawTensor";
}

std::string facts_of(const Item& item) {
  if (item.parts.empty()) return {};
  double bytes = 0;
  for (const Item::Part& part : item.parts) bytes += static_cast<double>(part.tensor.byte_length());
  const Tensor* values = item.is_sparse() ? item.find("values") : nullptr;
  if (values == nullptr) return format_bytes(bytes);
  return item.layout + " · " + format_count(static_cast<uint64_t>(values->size())) + " stored · " + format_bytes(bytes);
}

Cell index_cell(std::span<const int64_t> index) {
  const std::string text = to_string(index);
  return {words(text.substr(1, text.size() - 2)), kRight, true};
}

/// The last dim runs across, and each row is headed by its index in the others.
void add_table(Page& page, const Item& item, int64_t rows, int64_t columns) {
  const Reader read = reader_of(item);
  const HeatMap map(sample(item, {rows * columns, rows * columns, 0}));
  Dims index(item.shape.size() - 1);
  Row header;
  if (!index.empty()) header.push_back({{}, kRight, true});
  for (int64_t column = 0; column < columns; ++column) header.push_back(index_cell({&column, 1}));
  std::vector<Row> body;
  for (int64_t row = 0; row < rows; ++row) {
    Row& cells = body.emplace_back();
    if (!index.empty()) cells.push_back(index_cell(index));
    for (int64_t column = 0; column < columns; ++column) {
      const Element element = read(row * columns + column);
      cells.push_back({words(element.text), kRight + map.tint(element.value)});
    }
    for (size_t dim = index.size(); dim-- > 0 && ++index[dim] == item.shape[dim];) index[dim] = 0;
  }
  page.table(header, body);
}

std::string dims_text(size_t first, size_t end) {
  return end - first == 1 ? "dim " + std::to_string(first)
                          : "dims " + std::to_string(first) + "–" + std::to_string(end - 1);
}

bool has_complex_values(const Item& item) { return item.dtype.starts_with("complex"); }

void add_heat_map(Page& page, const Item& item) {
  const Grid grid = sample(item, kMapLimits);
  const HeatMap map(grid);
  const int64_t side = std::min<int64_t>(kMapPixels / std::max(grid.rows, grid.columns), 20);
  // Cells are square, unless that would leave a sliver.
  const auto pixels = [&](int64_t cells) { return static_cast<size_t>(std::max(side, 24 / cells)); };
  page.line({map.picture(pixels(grid.columns), pixels(grid.rows)), {}});
  page.line({map.legend(), {}});

  std::string caption;
  const auto say = [&](const std::string& part) { caption += (caption.empty() ? "" : " · ") + part; };
  if (has_complex_values(item)) say("magnitudes");
  if (item.shape.size() > 2) {
    say(dims_text(0, grid.split) + " down, " + dims_text(grid.split, item.shape.size()) + " across");
  }
  if (grid.is_sampled && item.is_sparse()) {
    say("sampled at " + plural(kMapLimits.stored, "stored value"));
  } else if (grid.is_sampled) {
    const std::string rows = grid.split == 0 ? "" : std::to_string(grid.rows) + " × ";
    say("sampled at " + rows + std::to_string(grid.columns) + " positions");
  }
  if (!caption.empty()) page.line({caption, {}});
}

void add_statistics(Page& page, const Item& item) {
  Task task;
  const Statistics found = statistics_of(item, task);
  std::string text = found.finite == 0 ? "no finite value"
                                       : "min " + format_value(found.min) + " · max " + format_value(found.max) +
                                             " · mean " + format_value(found.mean);
  if (found.nan > 0) text += " · " + format_count(found.nan) + " NaN";
  if (found.infinite > 0) text += " · " + format_count(found.infinite) + " infinite";
  page.line(words(text));
}

void add_stored(Page& page, const Item& item) {
  std::vector<Row> rows;
  for_each_stored(item, kStoredRows, false, [&](const Stored& entry) {
    rows.push_back({index_cell(entry.index), {words(entry.element.text), kRight}});
  });
  if (!rows.empty()) page.table({{words("Index"), kRight, true}, {words("Value"), kRight, true}}, rows);
  const int64_t left = item.find("values")->size() - kStoredRows;
  if (left > 0) page.line(words("… and " + plural(static_cast<uint64_t>(left), "more stored value")));
}

void add_contents(Page& page, const Item& item) {
  if (is_empty(item.shape)) return page.line(words("No elements."));
  if (item.is_sparse()) {
    add_heat_map(page, item);
    return add_stored(page, item);
  }
  if (item.shape.empty()) return page.line(literal(reader_of(item)(0).text));
  const int64_t size = element_count(item.shape, DType::UInt8);
  const int64_t columns = item.shape.back();
  if (columns <= kTableColumns && size / columns <= kTableRows) return add_table(page, item, size / columns, columns);
  add_heat_map(page, item);
  if (size <= kMeasured && !has_complex_values(item)) add_statistics(page, item);
}

}  // namespace

Shown show_tensor(const Subject& subject) {
  const Item& item = subject.item;
  Page page(kind_of(subject), (item.dtype.empty() ? item.layout : item.dtype) + to_string(item.shape), facts_of(item));
  for (const Item::Part& part : item.parts) {
    if (part.tensor.device() == kHost) continue;
    page.line(words("On " + cuda::device_name(part.tensor.device()) + ". Move it to the CPU to see its values."));
    return page.finish();
  }
  std::string refusal = subject.refusal;
  try {
    if (refusal.empty()) add_contents(page, item);
  } catch (const Error& error) {
    refusal = error.what();
  }
  if (!refusal.empty()) page.line(words("Values are not shown: ") + literal(refusal));
  return page.finish();
}

}  // namespace tensorspan::display
