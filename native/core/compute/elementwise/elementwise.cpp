#include "core/compute/elementwise/elementwise.h"

#include <cmath>
#include <limits>

#include "core/base/error.h"
#include "core/compute/elementwise/apply.h"
#include "core/compute/elementwise/promote.h"
#include "core/tensor/cast.h"
#include "core/tensor/converter.h"
#include "core/tensor/label.h"

namespace tensorspan::elementwise {
namespace {

constexpr const char* kUnaryNames[] = {"neg", "abs", "sqr", "relu", "sqrt", "recip", "exp",
                                       "log", "sin", "cos", "tanh", "silu", "gelu",  "gelu"};
constexpr const char* kBinaryNames[] = {"add", "sub", "mul", "div", "floorDiv", "pow",
                                        "eq",  "ne",  "lt",  "le",  "gt",       "ge"};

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

/// Stretches `shape` to take in `operand`. False if it cannot.
bool broadcast(Dims& shape, const Operand& operand) {
  const auto* tensor = std::get_if<Tensor>(&operand);
  if (tensor == nullptr) return true;
  if (tensor->rank() > shape.size()) shape.insert(shape.begin(), tensor->rank() - shape.size(), 1);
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

/// The dtype that kernels work in.
DType computed_as(DType dtype) {
  return dtype == DType::Bool ? DType::UInt8 : is_narrow_float(dtype) ? DType::Float32 : dtype;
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

/// Reading as float32 would skip the rounding to a narrower `dtype`. Arithmetic is better off without that for a
/// number, but a comparison must find a tensor equal to the number that it was made from.
std::optional<Operand> rounded(const Operand& operand, DType dtype, bool is_comparison) {
  if (!is_narrow_float(dtype)) return std::nullopt;
  if (const auto* tensor = std::get_if<Tensor>(&operand)) {
    return tensor->dtype() == dtype ? std::nullopt : std::optional<Operand>(cast(*tensor, dtype));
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

/// A kernel of the base alone, for the exponents that have one.
Kernel power_shortcut(const Operand& exponent, DType computed) {
  const auto* number = std::get_if<Number>(&exponent);
  if (number == nullptr) return nullptr;
  if (number->real == 2) return sign_kernel(Unary::Sqr, computed);
  if (number->real == 3) return cube_kernel(computed);
  if (number->real == 0.5) return function_kernel(Unary::Sqrt, computed);
  return number->real == -1 ? function_kernel(Unary::Recip, computed) : nullptr;
}

Tensor calculate(Binary op, const char* name, const Operand& a, const Operand& b, Dims shape) {
  const std::optional<DType> common = common_dtype(a, b);
  const bool divides_integers = op == Binary::Div && (!common || category_of(*common) < Category::Float);
  const DType dtype = divides_integers ? DType::Float32 : require(common, name, a, b);
  if (dtype == DType::Bool && op != Binary::Add && op != Binary::Mul) {
    refuse_dtype(name, dtype, label(a) + " and " + label(b));
  }
  // Wrapping a number first changes no sum, difference or product.
  if (op == Binary::FloorDiv || op == Binary::Pow) {
    check_range(name, a, dtype);
    check_range(name, b, dtype);
  }
  const DType computed = computed_as(dtype);
  const std::optional<Operand> rounded_a = rounded(a, dtype, false);
  const std::optional<Operand> rounded_b = rounded(b, dtype, false);
  const Input left{rounded_a ? *rounded_a : a, computed};
  const Input right{rounded_b ? *rounded_b : b, computed};
  if (const Kernel shortcut = op == Binary::Pow ? power_shortcut(b, computed) : nullptr) {
    return apply(shortcut, {left}, computed, dtype, std::move(shape));
  }
  const Kernel kernel = op == Binary::Pow ? power_kernel(computed) : arithmetic_kernel(op, computed);
  if (kernel == nullptr) refuse_dtype(name, dtype, label(a) + " and " + label(b));
  return apply(kernel, {left, right}, computed, dtype, std::move(shape));
}

Tensor compare(Binary op, const char* name, const Operand& a, const Operand& b, Dims shape) {
  if (op == Binary::Gt || op == Binary::Ge) {
    return compare(op == Binary::Gt ? Binary::Lt : Binary::Le, name, b, a, std::move(shape));
  }
  DType dtype = require(common_dtype(a, b), name, a, b);
  // No integer is wrapped in order to compare it. A number out of range is as good as an infinite one.
  if (category_of(dtype) == Category::Integer && std::holds_alternative<Tensor>(a) &&
      std::holds_alternative<Tensor>(b)) {
    dtype = require(promote(std::get<Tensor>(a).dtype(), std::get<Tensor>(b).dtype()), name, a, b);
  }
  const auto beyond = [](const Operand& number) -> Operand {
    return Number{DType::Float32, std::get<Number>(number).real * std::numeric_limits<double>::infinity(), 0};
  };
  if (is_out_of_range(a, dtype)) return compare(op, name, beyond(a), b, std::move(shape));
  if (is_out_of_range(b, dtype)) return compare(op, name, a, beyond(b), std::move(shape));

  const DType computed = computed_as(dtype);
  const Kernel kernel = arithmetic_kernel(op, computed);
  if (kernel == nullptr) refuse_dtype(name, dtype, label(a) + " and " + label(b));
  const std::optional<Operand> rounded_a = rounded(a, dtype, true);
  const std::optional<Operand> rounded_b = rounded(b, dtype, true);
  return apply(kernel, {{rounded_a ? *rounded_a : a, computed}, {rounded_b ? *rounded_b : b, computed}}, DType::Bool,
               DType::Bool, std::move(shape));
}

}  // namespace

Tensor unary(Unary op, const Tensor& x) {
  const char* name = kUnaryNames[static_cast<size_t>(op)];
  const bool is_function = op >= Unary::Sqrt;
  const DType dtype = is_function && category_of(x.dtype()) < Category::Float ? DType::Float32 : x.dtype();
  const DType computed = computed_as(dtype);
  const Kernel kernel = is_function ? function_kernel(op, computed) : sign_kernel(op, computed);
  if (kernel == nullptr || dtype == DType::Bool) refuse_dtype(name, dtype, label(x));
  if (op == Unary::Abs && is_complex(dtype)) {
    const DType real = dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
    return apply(kernel, {{x, dtype}}, real, real, x.shape());
  }
  return apply(kernel, {{x, computed}}, computed, dtype, x.shape());
}

Tensor binary(Binary op, const Operand& a, const Operand& b) {
  const char* name = kBinaryNames[static_cast<size_t>(op)];
  Dims shape;
  if (!broadcast(shape, a) || !broadcast(shape, b)) {
    fail(Code::Shape, name, ": the shapes do not broadcast. a is ", label(a), " and b is ", label(b), ".");
  }
  return (op >= Binary::Eq ? compare : calculate)(op, name, a, b, std::move(shape));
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
