#include "core/formats/numpy/sparse_layouts.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/base/error.h"
#include "core/tensor/cast.h"
#include "core/tensor/private.h"

namespace tensorspan::numpy {
namespace {

Tensor contiguous_as(const Tensor& source, DType dtype) {
  if (source.dtype() == dtype && source.is_contiguous()) return source;
  Tensor copy = tensor_like(source, dtype, source.shape());
  cast_into(source, dtype, copy.data());
  return copy;
}

int64_t* integers_of(const Tensor& tensor) { return reinterpret_cast<int64_t*>(tensor.data()); }

/// The indices of a format that lists, for each of its lines, which places in it have a value. A line is a row, a
/// column or a row of blocks.
class Lines {
 public:
  Lines(const Item& item, int64_t lines, int64_t places)
      : indices_(contiguous_as(*item.find("indices"), DType::Int64)),
        indptr_(contiguous_as(*item.find("indptr"), DType::Int64)) {
    const int64_t stored = item.find("values")->shape()[0];
    if (indices_.size() != stored || indptr_.size() != lines + 1) {
      fail(Code::Format, "it should have ", stored, " indices and an indptr of ", lines + 1, ", but has ",
           indices_.size(), " and ", indptr_.size(), ".");
    }
    const int64_t* starts = integers_of(indptr_);
    if (starts[0] != 0 || starts[lines] > stored || !std::is_sorted(starts, starts + lines + 1)) {
      fail(Code::Format, "its indptr does not rise from 0 to at most ", stored, ".");
    }
    for (const int64_t index : std::span(integers_of(indices_), static_cast<size_t>(count()))) {
      if (index < 0 || index >= places) fail(Code::Format, "it has the index ", index, " in a dim of ", places, ".");
    }
  }

  /// SciPy ignores the values that follow the last line.
  int64_t count() const { return integers_of(indptr_)[indptr_.size() - 1]; }
  const Tensor& indices() const { return indices_; }
  const Tensor& indptr() const { return indptr_; }

  /// Calls `visit(line, place, position)` for each value.
  template <typename Visit>
  void for_each(Visit&& visit) const {
    const int64_t* starts = integers_of(indptr_);
    for (int64_t line = 0; line + 1 < indptr_.size(); ++line) {
      for (int64_t at = starts[line]; at < starts[line + 1]; ++at) visit(line, integers_of(indices_)[at], at);
    }
  }

 private:
  Tensor indices_;
  Tensor indptr_;
};

/// Makes the parts of a matrix. `walk(visit)` calls `visit(row, column, position)` for each value that is kept, with
/// its row-major position among the stored values. The values of one row keep their order.
template <typename Walk>
void gather_matrix(Item& item, Walk&& walk) {
  const Tensor& given = *item.find("values");
  const Tensor stored = contiguous_as(given, given.dtype());
  int64_t count = 0;
  walk([&](int64_t, int64_t, int64_t) { ++count; });
  const Tensor values = tensor_like(stored, stored.dtype(), {count});
  const auto size = static_cast<int64_t>(info(stored.dtype()).item_size);
  const auto move_value = [from = stored.data(), to = values.data(), size](int64_t position, int64_t at) {
    std::memcpy(to + at * size, from + position * size, static_cast<size_t>(size));
  };

  if (item.layout == layout::kCoo) {
    const Tensor coords = tensor_like(stored, DType::Int64, {2, count});
    int64_t at = 0;
    walk([&, out = integers_of(coords)](int64_t row, int64_t column, int64_t position) {
      out[at] = row;
      out[count + at] = column;
      move_value(position, at++);
    });
    item.parts = {{"values", values, {}}, {"coords", coords, {}}};
    return;
  }

  const Tensor indices = tensor_like(stored, DType::Int64, {count});
  const Tensor indptr = tensor_like(stored, DType::Int64, {item.shape[0] + 1});
  int64_t* const starts = integers_of(indptr);
  std::fill_n(starts, indptr.size(), 0);
  // Element `row + 1` holds the row's count, then its next free position, and so at last its end.
  walk([&](int64_t row, int64_t, int64_t) { ++starts[row + 1]; });
  std::exclusive_scan(starts, starts + indptr.size(), starts, int64_t{0});
  walk([&, columns = integers_of(indices)](int64_t row, int64_t column, int64_t position) {
    const int64_t at = starts[row + 1]++;
    columns[at] = column;
    move_value(position, at);
  });
  item.parts = {{"values", values, {}}, {"indices", indices, {}}, {"indptr", indptr, {}}};
}

}  // namespace

void assemble_csr(Item& item) {
  const bool is_vector = item.shape.size() == 1;
  const Lines rows(item, is_vector ? 1 : item.shape[0], item.shape.back());
  const auto start_of = [](const Tensor& whole, const Dims& shape) {
    return Tensor(whole.storage(), whole.dtype(), shape, contiguous_strides(shape), whole.offset());
  };
  item.parts = {{"values", start_of(*item.find("values"), {rows.count()}), {}}};
  if (is_vector) return item.parts.push_back({"coords", start_of(rows.indices(), {1, rows.count()}), {}});
  item.parts.push_back({"indices", start_of(rows.indices(), {rows.count()}), {}});
  item.parts.push_back({"indptr", rows.indptr(), {}});
}

void assemble_csc(Item& item) {
  const Lines columns(item, item.shape[1], item.shape[0]);
  gather_matrix(item, [&](auto&& visit) {
    columns.for_each([&](int64_t column, int64_t row, int64_t position) { visit(row, column, position); });
  });
}

void assemble_bsr(Item& item) {
  const int64_t height = item.find("values")->shape()[1];
  const int64_t width = item.find("values")->shape()[2];
  if (height == 0 || width == 0 || item.shape[0] % height != 0 || item.shape[1] % width != 0) {
    fail(Code::Format, "blocks of ", height, " by ", width, " do not fill its shape, ", to_string(item.shape), ".");
  }
  const Lines blocks(item, item.shape[0] / height, item.shape[1] / width);
  gather_matrix(item, [&](auto&& visit) {
    blocks.for_each([&](int64_t block_row, int64_t block_column, int64_t block) {
      int64_t position = block * height * width;
      for (int64_t row = 0; row < height; ++row) {
        for (int64_t column = 0; column < width; ++column) {
          visit(block_row * height + row, block_column * width + column, position++);
        }
      }
    });
  });
}

void assemble_dia(Item& item) {
  const Tensor offsets = contiguous_as(*item.find("offsets"), DType::Int64);
  const Tensor is_nonzero = contiguous_as(*item.find("values"), DType::Bool);
  const int64_t diagonals = is_nonzero.shape()[0];
  const int64_t length = is_nonzero.shape()[1];
  if (offsets.size() != diagonals) {
    fail(Code::Format, "it has ", diagonals, " diagonals, but ", offsets.size(), " offsets.");
  }
  const int64_t rows = item.shape[0];
  const int64_t columns = diagonals == 0 ? 0 : std::min(length, item.shape[1]);
  gather_matrix(item, [&, flags = is_nonzero.data()](auto&& visit) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t diagonal = 0; diagonal < diagonals; ++diagonal) {
        const int64_t offset = integers_of(offsets)[diagonal];
        const int64_t position = diagonal * length + column;
        const bool is_inside = offset <= column && offset > column - rows;
        if (is_inside && flags[position] != std::byte{0}) visit(column - offset, column, position);
      }
    }
  });
}

void assemble_coo(Item& item) {
  if (const Tensor* given = item.find("coords")) {
    item.parts[1].tensor = contiguous_as(*given, DType::Int64);
    return;
  }
  const Tensor values = *item.find("values");
  const Tensor& rows = *item.find("row");
  const Tensor& columns = *item.find("col");
  if (rows.size() != values.size() || columns.size() != values.size()) {
    fail(Code::Format, "it has ", values.size(), " values, but ", rows.size(), " rows and ", columns.size(),
         " columns for them.");
  }
  const Tensor coords = tensor_like(rows, DType::Int64, {2, values.size()});
  cast_into(rows, DType::Int64, coords.data());
  cast_into(columns, DType::Int64, coords.data() + coords.byte_length() / 2);
  item.parts = {{"values", values, {}}, {"coords", coords, {}}};
}

}  // namespace tensorspan::numpy
