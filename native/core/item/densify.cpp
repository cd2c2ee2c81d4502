#include "core/item/densify.h"

#include <algorithm>
#include <cstring>

#include "core/base/error.h"
#include "core/tensor/cast.h"
#include "core/tensor/private.h"

namespace tensorspan {
namespace {

struct Move {
  /// A value's position in the dense tensor, and its position among the sparse values.
  size_t target;
  size_t source;
};

Tensor private_copy(const Tensor& source, DType dtype) {
  Tensor copy = private_tensor(dtype, source.shape());
  cast_into(source, dtype, copy.data());
  return copy;
}

const size_t* indices_of(const Item& item, std::string_view role) {
  return reinterpret_cast<const size_t*>(item.find(role)->data());
}

/// Finds where each value goes. The moves are in order of target, and then of source.
std::vector<Move> place(const Item& item, size_t count) {
  std::vector<Move> places(count);
  for (size_t at = 0; at < count; ++at) places[at] = {0, at};
  const auto dim_of = [&](size_t dim) { return static_cast<size_t>(item.shape[dim]); };
  if (item.layout == layout::kCsr) {
    const size_t* starts = indices_of(item, "indptr");
    const size_t* columns = indices_of(item, "indices");
    for (size_t row = 0; row < dim_of(0); ++row) {
      for (size_t at = starts[row]; at < starts[row + 1]; ++at) places[at].target = row * dim_of(1) + columns[at];
    }
  } else {
    const size_t* index = indices_of(item, "coords");
    for (size_t dim = 0; dim < item.shape.size(); ++dim) {
      for (Move& each : places) each.target = each.target * dim_of(dim) + *index++;
    }
  }
  if (!std::ranges::is_sorted(places, {}, &Move::target)) std::ranges::stable_sort(places, {}, &Move::target);
  return places;
}

/// Puts the sum of each run of equal targets where its first value was.
template <typename Number>
void add_up(const Tensor& wide, std::span<const Move> places) {
  const size_t lanes = info(wide.dtype()).item_size / sizeof(Number);
  auto* numbers = reinterpret_cast<Number*>(wide.data());
  for (size_t first = 0, at = 1; at < places.size(); ++at) {
    if (places[at].target != places[first].target) {
      first = at;
      continue;
    }
    for (size_t lane = 0; lane < lanes; ++lane) {
      numbers[places[first].source * lanes + lane] += numbers[places[at].source * lanes + lane];
    }
  }
}

Tensor sum_duplicates(const Tensor& values, std::span<const Move> places) {
  const DType dtype = values.dtype();
  const bool is_float = info(dtype).name.find("float") != std::string_view::npos;
  const Tensor wide = private_copy(values, is_complex(dtype) ? DType::Complex128
                                           : is_float        ? DType::Float64
                                                             : DType::UInt64);
  wide.dtype() == DType::UInt64 ? add_up<uint64_t>(wide, places) : add_up<double>(wide, places);
  return private_copy(wide, dtype);
}

}  // namespace

Tensor densify(const Item& sparse) {
  if (!sparse.is_sparse()) fail(Code::Shape, "it is not sparse.");
  Item item = sparse;
  for (Item::Part& part : item.parts) part.tensor = private_copy(part.tensor, part.tensor.dtype());
  check_sparse(item);
  Tensor values = *item.find("values");
  if (values.dtype() == DType::Float8E8M0FNU) fail(Code::DType, item.dtype, " has no zero.");
  Tensor dense = Tensor::empty(values.dtype(), item.shape, Fill::Zero);

  const std::vector<Move> places = place(item, static_cast<size_t>(values.size()));
  if (std::ranges::adjacent_find(places, {}, &Move::target) != places.end()) {
    values = sum_duplicates(values, places);
  }
  const size_t size = info(values.dtype()).item_size;
  for (size_t at = 0; at < places.size(); ++at) {
    if (at > 0 && places[at].target == places[at - 1].target) continue;
    std::memcpy(dense.data() + places[at].target * size, values.data() + places[at].source * size, size);
  }
  return dense;
}

}  // namespace tensorspan
