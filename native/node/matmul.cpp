#include "core/matmul/matmul.h"

#include "node/concepts.h"
#include "node/jobs.h"
#include "node/tensor_arguments.h"

namespace tensorspan {
namespace {

napi_value multiply(const Napi::CallbackInfo& info) {
  const Tensor a = to_tensor(info[0]);
  const Tensor b = to_tensor(info[1]);
  Task task;
  return add_new(info.Env(), [&] { return matmul(a, b, task); });
}

napi_value start_multiplying(const Napi::CallbackInfo& info) {
  return start_job(info.Env(), [a = to_tensor(info[0]), b = to_tensor(info[1])](Task& task) -> Finish {
    return [product = matmul(a, b, task)](Napi::Env env) { return add_tensor(env, product); };
  });
}

}  // namespace

void register_matmul(Napi::Env, Napi::Object exports) {
  define(exports, "tensorMatmul", multiply);
  define(exports, "tensorMatmulJob", start_multiplying);
}

}  // namespace tensorspan
