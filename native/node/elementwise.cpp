#include "core/compute/elementwise/elementwise.h"

#include "core/cpu/isa.h"
#include "core/cpu/threads.h"
#include "node/concepts.h"
#include "node/tensor_arguments.h"

namespace tensorspan {
namespace {

using elementwise::Number;
using elementwise::Operand;

enum class OperandKind { Tensor, Bool, Integer, Float };

OperandKind to_operand_kind(Napi::Value value) {
  const int64_t index = to_integer(value);
  if (index < 0 || index > static_cast<int64_t>(OperandKind::Float)) {
    fail(Code::InvalidArgument, "No kind of operand has the index ", index, ".");
  }
  return static_cast<OperandKind>(index);
}

Napi::Array from_names(Napi::Env env, const std::vector<const char*>& names) {
  Napi::Array array = Napi::Array::New(env, names.size());
  for (uint32_t i = 0; i < names.size(); ++i) array.Set(i, names[i]);
  return array;
}

Number from_bigint(Napi::BigInt value) {
  bool is_exact = false;
  const int64_t as_signed = value.Int64Value(&is_exact);
  if (is_exact) return {DType::Int64, static_cast<double>(as_signed), static_cast<uint64_t>(as_signed)};
  const uint64_t as_unsigned = value.Uint64Value(&is_exact);
  if (!is_exact) fail(Code::InvalidArgument, "Expected a bigint that 64 bits hold.");
  return {DType::Int64, static_cast<double>(as_unsigned), as_unsigned};
}

Operand to_operand(Napi::Value kind_index, Napi::Value value) {
  const OperandKind kind = to_operand_kind(kind_index);
  if (kind == OperandKind::Tensor) return to_tensor(value);
  if (value.IsBigInt()) return from_bigint(value.As<Napi::BigInt>());
  const double real = value.As<Napi::Number>();
  if (kind == OperandKind::Float) return Number{DType::Float32, real, 0};
  return Number{kind == OperandKind::Bool ? DType::Bool : DType::Int64, real, static_cast<uint64_t>(to_integer(value))};
}

napi_value unary(const Napi::CallbackInfo& info) {
  const auto operation = static_cast<size_t>(to_integer(info[0]));
  const Tensor x = to_tensor(info[1]);
  return add_new(info.Env(), [&] { return elementwise::unary(operation, x); });
}

napi_value binary(const Napi::CallbackInfo& info) {
  const auto operation = static_cast<size_t>(to_integer(info[0]));
  const Operand a = to_operand(info[1], info[2]);
  const Operand b = to_operand(info[3], info[4]);
  return add_new(info.Env(), [&] { return elementwise::binary(operation, a, b); });
}

napi_value where(const Napi::CallbackInfo& info) {
  const Tensor condition = to_tensor(info[0]);
  const Operand a = to_operand(info[1], info[2]);
  const Operand b = to_operand(info[3], info[4]);
  return add_new(info.Env(), [&] { return elementwise::where(condition, a, b); });
}

}  // namespace

void register_elementwise(Napi::Env env, Napi::Object exports) {
  exports.Set("unaryNames", from_names(env, elementwise::unary_names()));
  exports.Set("binaryNames", from_names(env, elementwise::binary_names()));
  define(exports, "elementwiseUnary", unary);
  define(exports, "elementwiseBinary", binary);
  define(exports, "elementwiseWhere", where);

  exports.Set("maxThreads", Napi::Number::New(env, kMaxThreads));
  define(exports, "instructionSet", [](const Napi::CallbackInfo& info) {
    return Napi::String::New(info.Env(), std::string(name_of(active_isa())));
  });
  define(exports, "threadCount",
         [](const Napi::CallbackInfo& info) { return from_integer(info.Env(), static_cast<int64_t>(thread_count())); });
  define(exports, "setThreadCount",
         [](const Napi::CallbackInfo& info) { set_thread_count(static_cast<size_t>(to_integer(info[0]))); });
}

}  // namespace tensorspan
