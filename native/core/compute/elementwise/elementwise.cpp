#include "core/compute/elementwise/elementwise.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/error.h"
#include "core/compute/elementwise/apply.h"
#include "core/compute/elementwise/promote.h"
#include "core/cpu/isa.h"
#include "core/tensor/cast.h"
#include "core/tensor/converter.h"
#include "core/tensor/label.h"

namespace tensorspan::elementwise {
namespace {

constexpr auto kUnary = &Operations::unary;
constexpr auto kBinary = &Operations::binary;

template <auto Table>
const auto& row_at(size_t index) {
  const auto rows = kPortableOperations.*Table;
  if (index >= rows.size()) fail(Code::InvalidArgument, "No operation has the index ", index, ".");
  return rows[index];
}

template <auto Table>
std::vector<const char*> names_in() {
  std::vector<const char*> names;
  for (const auto& row : kPortableOperations.*Table) names.push_back(row.name);
  return names;
}

/// Gives the vector form for the active instruction set, or else the reference, or else null.
template <auto Table>
Kernel kernel_at(size_t index, DType dtype) {
#ifdef TENSORSPAN_X86
  if (const Isa isa = active_isa(); isa != Isa::Portable) {
    const Operations& operations = isa == Isa::Avx512 ? kAvx512Operations : kAvx2Operations;
    if (const Kernel kernel = (operations.*Table)[index].find_kernel(dtype)) return kernel;
  }
#endif
  return (kPortableOperations.*Table)[index].find_kernel(dtype);
}

size_t unary_index(std::string_view name) {
  const auto rows = kPortableOperations.unary;
  return static_cast<size_t>(std::ranges::find(rows, name, &UnaryOperation::name) - rows.begin());
}

std::string label(const Tensor& tensor) { return dtype_and_shape(tensor); }

std::string label(const Operand& operand) {
  const auto* number = std::get_if<Number>(&operand);
  if (number == nullptr) return label(std::get<Tensor>(operand));
  if (number->dtype == DType::Bool) return number->bits != 0 ? "true" : "false";
  if (number->dtype == DType::Float32) return (std::ostringstream() << number->real).str();
  return number->real < 0 ? std::to_string(static_cast<int64_t>(number->bits)) : std::to_string(number->bits);
}

[[noreturn]] void refuse_dtype(const char* name, DType dtype, const std::string& operands) {
  fail(Code::DType, name, " is not defined for ", info(dtype).name, ". Got ", operands, "; convert with astype().");
}

/// Stretches `shape` to take in `operand`. Returns false if it cannot.
bool broadcast(Dims& shape, const Operand& operand) {
  const auto* tensor = std::get_if<Tensor>(&operand);
  if (tensor == nullptr) return true;
  while (shape.size() < tensor->rank()) shape.insert(shape.begin(), 1);
  for (size_t i = 0, added = shape.size() - tensor->rank(); i < tensor->rank(); ++i) {
    const int64_t length = tensor->shape()[i];
    if (shape[added + i] == 1) shape[added + i] = length;
    if (length != 1 && length != shape[added + i]) return false;
  }
  return true;
}

DType require(std::optional<DType> dtype, const char* name, const Operand& a, const Operand& b) {
  if (dtype) return *dtype;
  fail(Code::DType, name, ": no integer dtype holds both ", label(a), " and ", label(b),
       ". Convert one with astype().");
}

/// Gives the dtype that kernels work in.
DType computed_as(DType dtype) {
  if (is_narrow_float(dtype)) return is_complex(dtype) ? DType::Complex64 : DType::Float32;
  return dtype == DType::Bool ? DType::UInt8 : dtype;
}

bool is_out_of_range(const Operand& operand, DType dtype) {
  const auto* number = std::get_if<Number>(&operand);
  return number != nullptr && category_of(dtype) == Category::Integer && !fits(*number, dtype);
}

void check_range(const char* name, const Operand& operand, DType dtype) {
  if (!is_out_of_range(operand, dtype)) return;
  fail(Code::DType, name, ": ", label(operand), " is out of range for ", info(dtype).name,
       ". Convert the tensor with astype().");
}

/// Gives the values rounded to an 8-bit float, as float32. One that would become NaN, for lack of an infinity or of a
/// sign, stays as it is.
Tensor rounded_where_held(const Tensor& tensor, DType dtype) {
  const Tensor exact = cast(tensor, DType::Float32);
  Tensor result = cast(cast(tensor, dtype), DType::Float32);
  const auto* from = reinterpret_cast<const float*>(exact.data());
  auto* to = reinterpret_cast<float*>(result.data());
  for (int64_t at = 0; at < result.size(); ++at) {
    if (std::isnan(to[at])) to[at] = from[at];
  }
  return result;
}

/// Reading as float32 would skip the rounding to a narrower `dtype`. Arithmetic is better off without that for a
/// number, but a comparison must find a tensor equal to the number that it was made from.
std::optional<Operand> rounded(const Operand& operand, DType dtype, bool is_comparison) {
  if (!is_narrow_float(dtype)) return std::nullopt;
  if (const auto* tensor = std::get_if<Tensor>(&operand)) {
    if (tensor->dtype() == dtype) return std::nullopt;
    return info(dtype).item_size == 1 ? rounded_where_held(*tensor, dtype) : cast(*tensor, dtype);
  }
  if (!is_comparison) return std::nullopt;
  Number number = std::get<Number>(operand);
  alignas(8) std::byte element[8];
  store(number, dtype, element);
  double nearest = 0;
  Converter(dtype, DType::Float64)(element, 1, reinterpret_cast<std::byte*>(&nearest));
  // A dtype without infinity overflows to NaN, which would be neither above nor below anything.
  if (!std::isnan(nearest)) number.real = nearest;
  return number;
}

Tensor calculate(size_t index, const Operand& a, const Operand& b, Dims shape) {
  const BinaryOperation& operation = row_at<kBinary>(index);
  const char* name = operation.name;
  const std::optional<DType> common = common_dtype(a, b);
  const bool becomes_float = operation.gives == Gives::Float && (!common || category_of(*common) < Category::Float);
  const DType dtype = becomes_float ? DType::Float32 : require(common, name, a, b);
  if (dtype == DType::Bool && !operation.takes_bools) {
    refuse_dtype(name, dtype, label(a) + " and " + label(b));
  }
  if (operation.checks_range) {
    check_range(name, a, dtype);
    check_range(name, b, dtype);
  }
  const DType computed = computed_as(dtype);
  const std::optional<Operand> rounded_a = rounded(a, dtype, false);
  const std::optional<Operand> rounded_b = rounded(b, dtype, false);
  const Input left{rounded_a ? *rounded_a : a, computed};
  const Input right{rounded_b ? *rounded_b : b, computed};
  if (const auto* number = std::get_if<Number>(&b); number != nullptr && operation.find_shortcut != nullptr) {
    const Kernel shortcut = operation.find_shortcut(number->real, computed);
    if (shortcut != nullptr) return apply(shortcut, {left}, computed, dtype, std::move(shape));
  }
  const Kernel kernel = kernel_at<kBinary>(index, computed);
  if (kernel == nullptr) refuse_dtype(name, dtype, label(a) + " and " + label(b));
  return apply(kernel, {left, right}, computed, dtype, std::move(shape));
}

Tensor compare(size_t index, const Operand& a, const Operand& b, Dims shape) {
  const char* name = row_at<kBinary>(index).name;
  DType dtype = require(common_dtype(a, b), name, a, b);
  // No integer is wrapped in order to compare it. A number out of range is as good as an infinite one.
  if (category_of(dtype) == Category::Integer && std::holds_alternative<Tensor>(a) &&
      std::holds_alternative<Tensor>(b)) {
    dtype = require(promote(std::get<Tensor>(a).dtype(), std::get<Tensor>(b).dtype()), name, a, b);
  }
  const auto beyond = [](const Operand& number) -> Operand {
    return Number{DType::Float32, std::get<Number>(number).real * std::numeric_limits<double>::infinity(), 0};
  };
  if (is_out_of_range(a, dtype)) return compare(index, beyond(a), b, std::move(shape));
  if (is_out_of_range(b, dtype)) return compare(index, a, beyond(b), std::move(shape));

  const DType computed = computed_as(dtype);
  const Kernel kernel = kernel_at<kBinary>(index, computed);
  if (kernel == nullptr) refuse_dtype(name, dtype, label(a) + " and " + label(b));
  const std::optional<Operand> rounded_a = rounded(a, dtype, true);
  const std::optional<Operand> rounded_b = rounded(b, dtype, true);
  return apply(kernel, {{rounded_a ? *rounded_a : a, computed}, {rounded_b ? *rounded_b : b, computed}}, DType::Bool,
               DType::Bool, std::move(shape));
}

}  // namespace

Kernel power_shortcut(double exponent, DType dtype) {
  static const size_t square = unary_index("sqr"), root = unary_index("sqrt"), reciprocal = unary_index("recip");
  if (exponent == 2) return kernel_at<kUnary>(square, dtype);
  if (exponent == 3) return cube_kernel(dtype);
  if (exponent == 0.5) return kernel_at<kUnary>(root, dtype);
  return exponent == -1 ? kernel_at<kUnary>(reciprocal, dtype) : nullptr;
}

std::vector<const char*> unary_names() { return names_in<kUnary>(); }
std::vector<const char*> binary_names() { return names_in<kBinary>(); }

Tensor unary(size_t index, const Tensor& x) {
  const UnaryOperation& operation = row_at<kUnary>(index);
  const char* name = operation.method != nullptr ? operation.method : operation.name;
  const bool becomes_float = operation.gives == Gives::Float && category_of(x.dtype()) < Category::Float;
  const DType dtype = becomes_float ? DType::Float32 : x.dtype();
  const DType computed = computed_as(dtype);
  const Kernel kernel = kernel_at<kUnary>(index, computed);
  if (kernel == nullptr || dtype == DType::Bool) refuse_dtype(name, dtype, label(x));
  if (operation.gives == Gives::Real) {
    return apply(kernel, {{x, computed}}, real_dtype(computed), real_dtype(dtype), x.shape());
  }
  return apply(kernel, {{x, computed}}, computed, dtype, x.shape());
}

Tensor binary(size_t index, const Operand& a, const Operand& b) {
  const BinaryOperation& operation = row_at<kBinary>(index);
  Dims shape;
  if (!broadcast(shape, a) || !broadcast(shape, b)) {
    fail(Code::Shape, operation.name, ": the shapes do not broadcast. a is ", label(a), " and b is ", label(b), ".");
  }
  const auto run = operation.gives == Gives::Bool ? compare : calculate;
  return operation.swaps_operands ? run(index, b, a, std::move(shape)) : run(index, a, b, std::move(shape));
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  if (condition.dtype() != DType::Bool) {
    fail(Code::DType, "where: the condition must be bool, but is ", label(condition),
         ". Compare it first, as in ne(0).");
  }
  Dims shape = condition.shape();
  if (!broadcast(shape, a) || !broadcast(shape, b)) {
    fail(Code::Shape, "where: the shapes do not broadcast. The condition is ", label(condition), ", a is ", label(a),
         " and b is ", label(b), ".");
  }
  const DType dtype = require(common_dtype(a, b), "where", a, b);
  check_range("where", a, dtype);
  check_range("where", b, dtype);
  return apply(select_kernel(info(dtype).item_size), {{condition, DType::Bool}, {a, dtype}, {b, dtype}}, dtype, dtype,
               std::move(shape));
}

}  // namespace tensorspan::elementwise
