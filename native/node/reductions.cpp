#include "core/compute/gather.h"
#include "core/compute/random.h"
#include "core/compute/reduce/reduce.h"
#include "core/compute/reduce/softmax.h"
#include "core/compute/reduce/topk.h"
#include "node/concepts.h"
#include "node/tensor_arguments.h"

namespace tensorspan {
namespace {

napi_value reduce_tensor(const Napi::CallbackInfo& call) {
  const int64_t index = to_integer(call[1]);
  if (index < 0 || index > static_cast<int64_t>(Reduction::ArgMax)) {
    fail(Code::InvalidArgument, "No reduction has the index ", index, ".");
  }
  const std::optional<Dims> dims = call[2].IsUndefined() ? std::nullopt : std::optional(to_dims(call[2]));
  const Tensor source = to_tensor(call[0]);
  return add_new(call.Env(), [&] { return reduce(static_cast<Reduction>(index), source, dims, call[3].ToBoolean()); });
}

napi_value softmax_tensor(const Napi::CallbackInfo& call) {
  const Tensor source = to_tensor(call[0]);
  return add_new(call.Env(), [&] { return softmax(source, to_integer(call[1])); });
}

napi_value topk_tensor(const Napi::CallbackInfo& call) {
  const Tensor source = to_tensor(call[0]);
  auto ids = Napi::Array::New(call.Env(), 2);
  std::optional<TopK> result;
  ids.Set(0u, add_new(call.Env(), [&] {
            result = topk(source, to_integer(call[1]), to_integer(call[2]), call[3].ToBoolean());
            return result->values;
          }));
  ids.Set(1u, add_new(call.Env(), [&] { return result->indices; }));
  return ids;
}

napi_value select_positions(const Napi::CallbackInfo& call) {
  const Tensor source = to_tensor(call[0]);
  const Tensor indices = to_tensor(call[2]);
  return add_new(call.Env(), [&] { return index_select(source, to_integer(call[1]), indices); });
}

napi_value join_tensors(const Napi::CallbackInfo& call) {
  if (!call[0].IsArray()) fail(Code::InvalidArgument, "Expected an array of tensor ids.");
  const auto ids = call[0].As<Napi::Array>();
  std::vector<Tensor> parts;
  for (uint32_t i = 0, count = ids.Length(); i < count; ++i) parts.push_back(to_tensor(ids.Get(i)));
  return add_new(call.Env(), [&] { return (call[2].ToBoolean() ? stack : cat)(parts, to_integer(call[1])); });
}

napi_value random_tensor(const Napi::CallbackInfo& call) {
  uint64_t seed = 0;
  bool is_exact = false;
  if (napi_get_value_bigint_uint64(call.Env(), call[2], &seed, &is_exact) != napi_ok || !is_exact) {
    fail(Code::InvalidArgument, "Expected the seed to be a bigint of 64 bits.");
  }
  const auto generate = call[3].ToBoolean() ? random_normal : random_uniform;
  return add_new(call.Env(), [&] { return generate(to_dtype(call[0]), to_dims(call[1]), seed); });
}

}  // namespace

void register_reductions(Napi::Env, Napi::Object exports) {
  define(exports, "tensorReduce", reduce_tensor);
  define(exports, "tensorSoftmax", softmax_tensor);
  define(exports, "tensorTopk", topk_tensor);
  define(exports, "tensorIndexSelect", select_positions);
  define(exports, "tensorJoin", join_tensors);
  define(exports, "tensorRandom", random_tensor);
}

}  // namespace tensorspan
