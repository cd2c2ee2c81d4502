#include "core/formats/ztensor/sparse.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/base/error.h"
#include "core/cuda/transfer.h"
#include "core/formats/ztensor/types.h"
#include "core/tensor/cast.h"
#include "core/tensor/copy.h"
#include "core/tensor/private.h"

namespace tensorspan::ztensor {
namespace {

Tensor packed(const Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor;
  Tensor copy = private_tensor(tensor.dtype(), tensor.shape());
  copy_strided(tensor.data(), tensor.dtype(), tensor.shape(), tensor.strides(), copy.data());
  return copy;
}

Tensor converted(const Tensor& tensor, DType dtype) {
  Tensor copy = private_tensor(dtype, tensor.shape());
  cast_into(tensor, dtype, copy.data());
  return copy;
}

template <typename T = int64_t>
T* elements(const Tensor& tensor) {
  return reinterpret_cast<T*>(tensor.data());
}

/// Where each value of a sparse item lies. CSR is taken as COO in one dim, a row at a time.
class Positions {
 public:
  explicit Positions(const Item& item)
      : is_csr_(item.layout == layout::kCsr),
        count_(item.find("values")->size()),
        rank_(is_csr_ ? 1 : static_cast<int64_t>(item.shape.size())),
        coords_(packed(*item.find(is_csr_ ? "indices" : "coords"))),
        starts_(is_csr_ ? packed(*item.find("indptr")) : private_tensor(DType::Int64, {2})) {
    if (is_csr_) return;
    elements(starts_)[0] = 0;
    elements(starts_)[1] = count_;
  }

  int64_t rank() const { return rank_; }
  int64_t rows() const { return starts_.size() - 1; }
  int64_t start(int64_t row) const { return elements(starts_)[row]; }
  int64_t coord(int64_t dim, int64_t value) const { return elements(coords_)[dim * count_ + value]; }

  bool less(int64_t a, int64_t b) const {
    for (int64_t dim = 0; dim < rank_; ++dim) {
      if (coord(dim, a) != coord(dim, b)) return coord(dim, a) < coord(dim, b);
    }
    return false;
  }

  /// The values, by position. Empty when version 2 takes them as they are.
  std::vector<int64_t> needed_order() const {
    if (is_rising()) return {};
    std::vector<int64_t> order(static_cast<size_t>(count_));
    std::iota(order.begin(), order.end(), 0);
    const auto is_before = [&](int64_t a, int64_t b) { return less(a, b); };
    for (int64_t row = 0; row < rows(); ++row) {
      std::stable_sort(order.begin() + start(row), order.begin() + start(row + 1), is_before);
    }
    if (!is_csr_ && std::ranges::adjacent_find(order, std::not_fn(is_before)) == order.end()) return {};
    return order;
  }

  bool is_rising() const {
    for (int64_t row = 0; row < rows(); ++row) {
      for (int64_t at = start(row) + 1; at < start(row + 1); ++at) {
        if (!less(at - 1, at)) return false;
      }
    }
    return true;
  }

 private:
  bool is_csr_;
  int64_t count_;
  int64_t rank_;
  Tensor coords_;
  Tensor starts_;
};

/// Adds up each group of `order` in `wide`, whose elements are `lanes` of `T`, and rounds once.
template <typename T>
Tensor sum_groups(const Tensor& values, DType wide, std::span<const int64_t> order, std::span<const size_t> groups) {
  const size_t lanes = info(wide).item_size / sizeof(T);
  const Tensor terms = converted(values, wide);
  const Tensor sums = private_tensor(wide, {static_cast<int64_t>(groups.size() - 1)});
  for (size_t group = 0; group + 1 < groups.size(); ++group) {
    for (size_t lane = 0; lane < lanes; ++lane) {
      T sum = 0;
      for (size_t at = groups[group]; at < groups[group + 1]; ++at) {
        sum += elements<T>(terms)[static_cast<size_t>(order[at]) * lanes + lane];
      }
      elements<T>(sums)[group * lanes + lane] = sum;
    }
  }
  return converted(sums, values.dtype());
}

/// `groups` has where each run of equal positions starts in `order`, and then the end.
Tensor merge_values(const Tensor& values, std::span<const int64_t> order, std::span<const size_t> groups) {
  const bool is_real = info(values.dtype()).name.find("float") != std::string_view::npos;
  const Tensor merged = is_complex(values.dtype()) ? sum_groups<double>(values, DType::Complex128, order, groups)
                        : is_real                  ? sum_groups<double>(values, DType::Float64, order, groups)
                                                   : sum_groups<uint64_t>(values, DType::UInt64, order, groups);
  // A value that is alone keeps its bits, which adding would not do for -0 or a NaN.
  const size_t size = info(values.dtype()).item_size;
  for (size_t group = 0; group + 1 < groups.size(); ++group) {
    if (groups[group + 1] - groups[group] > 1) continue;
    std::memcpy(merged.data() + group * size, values.data() + static_cast<size_t>(order[groups[group]]) * size, size);
  }
  return merged;
}

}  // namespace

void verify_order(const Item& item) {
  const Positions positions(item);
  if (item.layout == layout::kCsr) {
    if (!positions.is_rising()) fail(Code::Format, "its columns do not rise within a row, as zTensor 2 demands.");
  } else if (!positions.needed_order().empty()) {
    fail(Code::Format, "it has two values at one position, which zTensor 2 forbids.");
  }
}

std::optional<Item> in_order(const Item& item) {
  const Positions positions(item);
  const std::vector<int64_t> order = positions.needed_order();
  if (order.empty()) return std::nullopt;

  std::vector<size_t> groups;
  const Tensor starts = private_tensor(DType::Int64, {positions.rows() + 1});
  elements(starts)[0] = 0;
  for (int64_t row = 0; row < positions.rows(); ++row) {
    const auto first = static_cast<size_t>(positions.start(row));
    for (size_t at = first; at < static_cast<size_t>(positions.start(row + 1)); ++at) {
      if (at == first || positions.less(order[at - 1], order[at])) groups.push_back(at);
    }
    elements(starts)[row + 1] = static_cast<int64_t>(groups.size());
  }
  const bool is_csr = item.layout == layout::kCsr;
  const auto count = static_cast<int64_t>(groups.size());
  const Tensor coords = private_tensor(DType::Int64, is_csr ? Dims{count} : Dims{positions.rank(), count});
  int64_t* next = elements(coords);
  for (int64_t dim = 0; dim < positions.rank(); ++dim) {
    for (const size_t at : groups) *next++ = positions.coord(dim, order[at]);
  }
  groups.push_back(order.size());

  Item sorted;
  static_cast<Description&>(sorted) = item;
  sorted.parts.push_back({"values", merge_values(packed(*item.find("values")), order, groups), {}});
  sorted.parts.push_back({is_csr ? "indices" : "coords", coords, {}});
  if (is_csr) sorted.parts.push_back({"indptr", starts, {}});
  return sorted;
}

bool has_only_bits(const Tensor& tensor) {
  std::byte seen{};
  for_each_run(tensor, size_t{1} << 20, [&](std::span<const std::byte> run) {
    seen = std::accumulate(run.begin(), run.end(), seen, std::bit_or<>());
  });
  return seen <= std::byte{1};
}

Tensor to_bits(const Tensor& tensor) {
  if (Task task; tensor.device() != kHost) return to_bits(cuda::copy_to(tensor, kHost, task));
  return converted({tensor.storage(), DType::UInt8, tensor.shape(), tensor.strides(), tensor.offset()}, DType::Bool);
}

bool has_stray_nibble(const Item& item) {
  if (item.layout != layout::kDense || item.dtype != kFloat4) return false;
  if (element_count(item.shape, DType::UInt8) % 2 == 0) return false;
  const Tensor& data = item.parts[0].tensor;
  const std::byte* last = data.data();
  for (size_t dim = 0; dim < data.rank(); ++dim) last += (data.shape()[dim] - 1) * data.strides()[dim];
  return *last > std::byte{15};
}

}  // namespace tensorspan::ztensor
