#include "core/display/sample.h"

#include <cmath>
#include <complex>

#include "core/base/error.h"
#include "core/display/text.h"
#include "core/file/unread.h"
#include "core/quant/quant.h"
#include "core/tensor/element_reader.h"

namespace tensorspan::display {
namespace {

template <typename T>
T read_one(const ElementReader& reader, int64_t position) {
  T value{};
  reader.read(position, 1, reinterpret_cast<std::byte*>(&value));
  return value;
}

template <typename T>
Reader integers(const Tensor& tensor, DType wide) {
  return [reader = ElementReader(tensor, wide), is_bool = tensor.dtype() == DType::Bool](int64_t position) {
    const T value = read_one<T>(reader, position);
    return Element{static_cast<double>(value), !is_bool ? std::to_string(value) : value ? "true" : "false"};
  };
}

Tensor element_at(const Tensor& tensor, int64_t position) {
  int64_t skipped = 0;
  for (size_t dim = tensor.rank(); dim-- > 0; position /= tensor.shape()[dim]) {
    skipped += position % tensor.shape()[dim] * tensor.strides()[dim];
  }
  const auto item_size = static_cast<int64_t>(info(tensor.dtype()).item_size);
  return {tensor.storage(), tensor.dtype(), {}, {}, tensor.offset() + skipped * item_size};
}

Reader dense_reader(const Tensor& tensor) {
  if (is_unread(tensor)) {
    return [tensor](int64_t position) { return dense_reader(fetch(element_at(tensor, position)))(0); };
  }
  if (is_complex(tensor.dtype())) {
    return [reader = ElementReader(tensor, DType::Complex128)](int64_t position) {
      const auto value = read_one<std::complex<double>>(reader, position);
      const std::string imaginary = format_number(value.imag());
      return Element{std::abs(value), format_number(value.real()) + (imaginary[0] == '-' ? "" : "+") + imaginary + "i"};
    };
  }
  if (tensor.dtype() == DType::UInt64) return integers<uint64_t>(tensor, DType::UInt64);
  if (info(tensor.dtype()).name.find("float") == std::string_view::npos) return integers<int64_t>(tensor, DType::Int64);
  return [reader = ElementReader(tensor, DType::Float64)](int64_t position) {
    const auto value = read_one<double>(reader, position);
    return Element{value, format_number(value)};
  };
}

Reader quantized_reader(const Item& item) {
  const QuantType& type = check_quantized(item);
  if (type.dequantize == nullptr) fail(Code::Unsupported, "this type is carried, but not decoded.");
  return [&type, blocks = item.parts[0].tensor](int64_t position) {
    const auto at = static_cast<size_t>(position);
    std::vector<float> block(type.block_length);
    const auto start = static_cast<int64_t>(at / type.block_length * type.block_bytes);
    type.dequantize(fetch_run(blocks, start, static_cast<int64_t>(type.block_bytes)).data(), block.data(), 1);
    const double value = block[at % type.block_length];
    return Element{value, format_number(value)};
  };
}

/// Gives the position of the `at`th of `count` evenly spaced ones among `length`.
int64_t spread(int64_t at, int64_t count, int64_t length) {
  if (count == 1) return 0;
  return (length - 1) / (count - 1) * at + (length - 1) % (count - 1) * at / (count - 1);
}

/// The product is not an integer, because the product of a sparse shape may overflow one.
long double product(std::span<const int64_t> dims) {
  long double product = 1;
  for (const int64_t dim : dims) product *= static_cast<long double>(dim);
  return product;
}

/// Gives the fold that comes nearest to a square. A matrix stays as it is.
size_t split_of(std::span<const int64_t> shape) {
  const auto skew = [&](size_t at) {
    return std::abs(std::log(product(shape.first(at)) / product(shape.subspan(at))));
  };
  size_t best = shape.size() < 2 ? 0 : shape.size() - 1;
  for (size_t at = best; at-- > 1;) {
    if (skew(at) < skew(best)) best = at;
  }
  return best;
}

/// Which of `cells` equal parts of the row-major range of `shape` has `index`.
int64_t cell_of(std::span<const int64_t> index, std::span<const int64_t> shape, int64_t cells) {
  long double position = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    position = position * static_cast<long double>(shape[dim]) + static_cast<long double>(index[dim]);
  }
  return std::min(static_cast<int64_t>(position * static_cast<long double>(cells) / product(shape)), cells - 1);
}

const Tensor& part_of(const Item& item, std::string_view role, const Dims& shape) {
  const Tensor* part = item.find(role);
  if (part == nullptr || part->shape() != shape) fail(Code::Shape, "its ", role, " do not fit its shape.");
  return *part;
}

/// Gives the last row that starts at or before the value `at`.
int64_t row_of(const ElementReader& indptr, int64_t rows, int64_t at) {
  int64_t low = 0;
  for (int64_t high = rows; high - low > 1;) {
    const int64_t middle = low + (high - low) / 2;
    (read_one<int64_t>(indptr, middle) <= at ? low : high) = middle;
  }
  return low;
}

}  // namespace

Reader reader_of(const Item& item) {
  if (item.layout == layout::kQuantized) return quantized_reader(item);
  if (!item.is_plain()) fail(Code::Unsupported, "its bytes are carried, but not decoded.");
  check_item(item);
  return dense_reader(item.parts[0].tensor);
}

void for_each_stored(const Item& item, int64_t most, bool is_spread, const std::function<void(const Stored&)>& visit) {
  const Tensor* values = item.find("values");
  const int64_t rank = std::ssize(item.shape);
  const bool is_csr = item.layout == layout::kCsr;
  if (values == nullptr || (is_csr && rank != 2)) fail(Code::Shape, "its parts do not fit its layout.");
  const int64_t stored = values->size();
  if (stored == 0) return;
  const Reader read = dense_reader(*values);
  std::optional<ElementReader> indices, indptr;
  if (is_csr) {
    indices.emplace(part_of(item, "indices", {stored}), DType::Int64);
    indptr.emplace(part_of(item, "indptr", {item.shape[0] + 1}), DType::Int64);
  } else if (rank > 0) {
    indices.emplace(part_of(item, "coords", {rank, stored}), DType::Int64);
  }
  const int64_t count = std::min(most, stored);
  for (int64_t step = 0; step < count; ++step) {
    const int64_t at = is_spread ? spread(step, count, stored) : step;
    Stored entry{{}, read(at)};
    if (is_csr) entry.index = {row_of(*indptr, item.shape[0], at), read_one<int64_t>(*indices, at)};
    for (int64_t dim = 0; !is_csr && dim < rank; ++dim) {
      entry.index.push_back(read_one<int64_t>(*indices, dim * stored + at));
    }
    const auto is_within = [](int64_t index, int64_t length) { return index >= 0 && index < length; };
    if (std::ranges::equal(entry.index, item.shape, is_within)) visit(entry);
  }
}

Grid sample(const Item& item, Limits limits) {
  if (item.shape.size() > kMaxRank) fail(Code::Shape, "it has over ", kMaxRank, " dims.");
  Grid grid;
  grid.split = split_of(item.shape);
  const auto down = std::span(item.shape).first(grid.split);
  const auto across = std::span(item.shape).subspan(grid.split);
  grid.rows = static_cast<int64_t>(std::min(product(down), static_cast<long double>(limits.rows)));
  grid.columns = static_cast<int64_t>(std::min(product(across), static_cast<long double>(limits.columns)));
  grid.cells.resize(static_cast<size_t>(grid.rows * grid.columns));
  if (item.is_sparse()) {
    for_each_stored(item, limits.stored, true, [&](const Stored& entry) {
      const int64_t row = cell_of(std::span(entry.index).first(grid.split), down, grid.rows);
      const int64_t column = cell_of(std::span(entry.index).subspan(grid.split), across, grid.columns);
      std::optional<double>& cell = grid.cells[static_cast<size_t>(row * grid.columns + column)];
      const double value = entry.element.value;
      if (!cell || std::isnan(value) || std::abs(value) > std::abs(*cell)) cell = value;
    });
    grid.is_sampled = item.find("values")->size() > limits.stored;
    return grid;
  }
  const Reader read = reader_of(item);
  const int64_t height = element_count(down, DType::UInt8);
  const int64_t width = element_count(across, DType::UInt8);
  auto cell = grid.cells.begin();
  for (int64_t row = 0; row < grid.rows; ++row) {
    for (int64_t column = 0; column < grid.columns; ++column) {
      *cell++ = read(spread(row, grid.rows, height) * width + spread(column, grid.columns, width)).value;
    }
  }
  grid.is_sampled = grid.rows < height || grid.columns < width;
  return grid;
}

}  // namespace tensorspan::display
