#include "core/compute/compare.h"
#include "node/concepts.h"
#include "node/tensor_arguments.h"

namespace tensorspan {
namespace {

napi_value compare_values(const Napi::CallbackInfo& call) {
  const Tolerance tolerance{call[2].As<Napi::Number>(), call[3].As<Napi::Number>()};
  const Comparison found = compare(to_tensor(call[0]), to_tensor(call[1]), tolerance);
  auto result = Napi::Object::New(call.Env());
  result.Set("count", static_cast<double>(found.count));
  result.Set("nanCount", static_cast<double>(found.nan_count));
  result.Set("largest", found.largest);
  result.Set("position", static_cast<double>(found.position));
  return result;
}

napi_value compare_bytes(const Napi::CallbackInfo& call) {
  return from_integer(call.Env(), count_different_bytes(to_tensor(call[0]), to_tensor(call[1])));
}

}  // namespace

void register_comparisons(Napi::Env, Napi::Object exports) {
  define(exports, "tensorCompare", compare_values);
  define(exports, "tensorCompareBytes", compare_bytes);
}

}  // namespace tensorspan
