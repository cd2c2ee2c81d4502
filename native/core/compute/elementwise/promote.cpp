#include "core/compute/elementwise/promote.h"

namespace tensorspan::elementwise {
namespace {

DType dtype_of(const Operand& operand) {
  const auto* tensor = std::get_if<Tensor>(&operand);
  return tensor != nullptr ? tensor->dtype() : std::get<Number>(operand).dtype;
}

int priority_of(const Operand& operand) {
  const auto* tensor = std::get_if<Tensor>(&operand);
  return tensor == nullptr ? 0 : tensor->rank() == 0 ? 1 : 2;
}

/// Gives the complex dtype whose parts are `real`, which is a float of two bytes or more.
DType complex_dtype(DType real) {
  if (real == DType::Float16) return DType::Complex32;
  if (real == DType::BFloat16) return DType::BComplex32;
  return real == DType::Float64 ? DType::Complex128 : DType::Complex64;
}

}  // namespace

Category category_of(DType dtype) {
  if (dtype == DType::Bool) return Category::Bool;
  if (dtype <= DType::UInt64) return Category::Integer;
  return is_complex(dtype) ? Category::Complex : Category::Float;
}

std::optional<DType> promote(DType a, DType b) {
  if (a == b) return a;
  if (category_of(a) < category_of(b)) std::swap(a, b);
  if (is_complex(a)) return complex_dtype(*promote(real_dtype(a), real_dtype(b)));
  if (category_of(a) != category_of(b)) return a;
  if (info(a).item_size < info(b).item_size) std::swap(a, b);
  const bool is_wider = info(a).item_size > info(b).item_size;
  if (category_of(a) != Category::Integer) {
    const bool lacks_range = a == DType::Float16 && (b == DType::Float8E8M0FNU || b == DType::Float8E5M3FNU);
    return is_wider && !lacks_range ? a : DType::Float32;
  }
  if (is_wider && (is_unsigned(b) || !is_unsigned(a))) return a;
  // The unsigned one is at least as wide as the signed one.
  const size_t size = info(a).item_size;
  if (size == 8) return std::nullopt;
  return size == 1 ? DType::Int16 : size == 2 ? DType::Int32 : DType::Int64;
}

std::optional<DType> common_dtype(const Operand& a, const Operand& b) {
  if (priority_of(a) == priority_of(b)) return promote(dtype_of(a), dtype_of(b));
  if (priority_of(a) < priority_of(b)) return common_dtype(b, a);
  const DType strong = dtype_of(a);
  const DType weak = dtype_of(b);
  if (category_of(weak) <= category_of(strong)) return strong;
  if (category_of(strong) != Category::Float) return weak;
  return promote(strong, weak == DType::Complex128 ? DType::Complex64 : weak);
}

bool fits(const Number& number, DType dtype) {
  const size_t value_bits = info(dtype).item_size * 8 - (is_unsigned(dtype) ? 0 : 1);
  if (is_unsigned(dtype) && number.real < 0) return false;
  return value_bits == 64 || (number.real < 0 ? ~number.bits : number.bits) >> value_bits == 0;
}

}  // namespace tensorspan::elementwise
