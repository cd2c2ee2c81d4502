#include "core/compute/reduce/reduce.h"

#include <utility>

#include "core/compute/reduce/dims.h"
#include "core/compute/reduce/reducer.h"
#include "core/tensor/cast.h"

namespace tensorspan {
namespace {

constexpr std::string_view kNames[] = {"sum", "mean", "min", "max", "argmin", "argmax"};

DimSet resolve_dims(std::string_view name, const Tensor& source, const std::optional<Dims>& dims) {
  DimSet set;
  if (!dims) return ~set >> (kMaxRank - source.rank());
  for (const int64_t each : *dims) {
    const size_t dim = resolve_dim(name, source, each);
    if (set[dim]) fail(Code::Shape, name, ": the dims ", to_string(*dims), " name dim ", dim, " twice.");
    set[dim] = true;
  }
  return set;
}

/// Gives a complex tensor as a real one with a last dim of 2, which is kept. Dims of length 1 go, to make room for it.
Tensor split_complex(const Tensor& source, DimSet& dims) {
  Dims shape;
  Dims strides;
  const DimSet before = std::exchange(dims, {});
  for (size_t dim = 0; dim < source.rank(); ++dim) {
    if (source.shape()[dim] == 1) continue;
    dims[shape.size()] = before[dim];
    shape.push_back(source.shape()[dim]);
    strides.push_back(source.strides()[dim] * 2);
  }
  shape.push_back(2);
  strides.push_back(1);
  return {source.storage(), real_dtype(source.dtype()), std::move(shape), std::move(strides), source.offset()};
}

/// Gives the sums as a flat tensor: uint64 if `wraps`, and otherwise float64.
Tensor sums(const Tensor& source, DimSet dims, bool wraps) {
  if (is_complex(source.dtype())) {
    const Tensor parts = split_complex(source, dims);
    return sums(parts, dims, false);
  }
  if (wraps) return Reducer<Fold::Sum, uint64_t>(source, dims, false).run(DType::UInt64);
  if (wide_dtype(source.dtype()) == DType::Float32) {
    return Reducer<Fold::Sum, float>(source, dims, false).run(DType::Float64);
  }
  return Reducer<Fold::Sum, double>(source, dims, false).run(DType::Float64);
}

Tensor sum_or_mean(bool is_mean, const Tensor& source, DimSet dims, Dims shape) {
  const bool is_whole = source.dtype() <= DType::UInt64;
  const DType sum_dtype = source.dtype() == DType::UInt64 ? DType::UInt64 : DType::Int64;
  Tensor result = Tensor::empty(!is_whole ? source.dtype() : is_mean ? DType::Float64 : sum_dtype, std::move(shape));
  if (result.size() == 0) return result;
  const Tensor totals =
      source.size() > 0
          ? sums(source, dims, is_whole && !is_mean)
          : Tensor::empty(DType::Float64, {result.size(), is_complex(source.dtype()) ? 2 : 1}, Fill::Zero);
  if (is_mean) {
    const auto length = static_cast<double>(source.size() / result.size());
    for (double& total : std::span(reinterpret_cast<double*>(totals.data()), totals.byte_length() / 8)) total /= length;
  }
  cast_into(totals, real_dtype(result.dtype()), result.data());
  return result;
}

template <Fold F>
Tensor extremes(const Tensor& source, DimSet dims, bool wants_indices) {
  const auto flat = [&](DType total) { return wants_indices ? DType::Int64 : total; };
  switch (wide_dtype(source.dtype())) {
    case DType::Float32:
      return Reducer<F, float>(source, dims, wants_indices).run(flat(DType::Float64));
    case DType::Float64:
      return Reducer<F, double>(source, dims, wants_indices).run(flat(DType::Float64));
    case DType::Int64:
      return Reducer<F, int64_t>(source, dims, wants_indices).run(DType::Int64);
    default:
      return Reducer<F, uint64_t>(source, dims, wants_indices).run(flat(DType::UInt64));
  }
}

}  // namespace

Tensor reduce(Reduction reduction, const Tensor& source, const std::optional<Dims>& listed, bool keeps_dims) {
  using enum Reduction;
  const std::string_view name = kNames[static_cast<size_t>(reduction)];
  const DimSet dims = resolve_dims(name, source, listed);
  Dims shape;
  for (size_t dim = 0; dim < source.rank(); ++dim) {
    if (keeps_dims || !dims[dim]) shape.push_back(dims[dim] ? 1 : source.shape()[dim]);
  }
  if (reduction == Sum || reduction == Mean) return sum_or_mean(reduction == Mean, source, dims, std::move(shape));

  if (is_complex(source.dtype()))
    fail(Code::DType, name, ": the values of ", dtype_and_shape(source), " have no order.");
  for (size_t dim = 0; dim < source.rank(); ++dim) {
    if (dims[dim] && source.shape()[dim] == 0) {
      fail(Code::Shape, name, ": dim ", dim, " of ", dtype_and_shape(source),
           " is empty, so there is no value to choose.");
    }
  }
  const bool wants_indices = reduction == ArgMin || reduction == ArgMax;
  Tensor result = Tensor::empty(wants_indices ? DType::Int64 : source.dtype(), std::move(shape));
  if (result.size() == 0) return result;
  const auto find = reduction == Min || reduction == ArgMin ? extremes<Fold::Min> : extremes<Fold::Max>;
  cast_into(find(source, dims, wants_indices), result.dtype(), result.data());
  return result;
}

}  // namespace tensorspan
