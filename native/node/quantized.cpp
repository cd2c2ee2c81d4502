#include "core/quant/quant.h"
#include "node/binding.h"
#include "node/concepts.h"
#include "node/jobs.h"
#include "node/tensor_arguments.h"

namespace tensorspan {
namespace {

/// This type is an operation with its own references to its operands, for this thread or another.
using Operation = std::function<Tensor(Task*)>;

/// Reads the weights from the first three arguments.
Item weights_of(const Napi::CallbackInfo& info) {
  Item item;
  item.layout = layout::kQuantized;
  item.parts.push_back({"data", to_tensor(info[0]), {}});
  item.dtype = info[1].As<Napi::String>();
  const auto shape = info[2].As<Napi::Array>();
  for (uint32_t dim = 0; dim < shape.Length(); ++dim) item.shape.push_back(to_integer(shape.Get(dim)));
  return item;
}

Operation quantizing(const Napi::CallbackInfo& info) {
  return [source = to_tensor(info[0]), type = info[1].As<Napi::String>().Utf8Value()](Task* task) {
    return quantize(source, type, true, task).parts[0].tensor;
  };
}

Operation dequantizing(const Napi::CallbackInfo& info) {
  return [weights = weights_of(info)](Task* task) { return dequantize(weights, true, task); };
}

Operation taking_rows(const Napi::CallbackInfo& info) {
  return
      [weights = weights_of(info), indices = to_tensor(info[3])](Task*) { return dequantize_rows(weights, indices); };
}

Operation multiplying(const Napi::CallbackInfo& info) {
  return [weights = weights_of(info), x = to_tensor(info[3])](Task*) { return matmul_t(weights, x); };
}

template <Operation (*Prepare)(const Napi::CallbackInfo&)>
napi_value run_now(const Napi::CallbackInfo& info) {
  return add_tensor(info.Env(), Prepare(info)(nullptr));
}

template <Operation (*Prepare)(const Napi::CallbackInfo&)>
napi_value run_as_job(const Napi::CallbackInfo& info) {
  return start_job(info.Env(), [operation = Prepare(info)](Task& task) -> Finish {
    return [result = operation(&task)](Napi::Env env) { return add_tensor(env, result); };
  });
}

}  // namespace

void register_quantized(Napi::Env, Napi::Object exports) {
  define(exports, "quantize", run_now<quantizing>);
  define(exports, "quantizeJob", run_as_job<quantizing>);
  define(exports, "dequantize", run_now<dequantizing>);
  define(exports, "dequantizeJob", run_as_job<dequantizing>);
  define(exports, "dequantizeRows", run_now<taking_rows>);
  define(exports, "matmulT", run_now<multiplying>);
  define(exports, "matmulTJob", run_as_job<multiplying>);
}

}  // namespace tensorspan
