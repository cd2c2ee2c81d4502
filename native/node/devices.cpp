#include "core/cuda/device.h"
#include "core/cuda/pins.h"
#include "core/cuda/transfer.h"
#include "node/concepts.h"
#include "node/jobs.h"
#include "node/tensor_arguments.h"

namespace tensorspan {
namespace {

napi_value survey(const Napi::CallbackInfo& info) {
  const cuda::Survey found = cuda::survey();
  auto devices = Napi::Array::New(info.Env());
  for (const cuda::DeviceInfo& device : found.devices) {
    auto row = Napi::Object::New(info.Env());
    row.Set("name", device.name);
    row.Set("uuid", Napi::Buffer<uint8_t>::Copy(info.Env(), device.uuid.data(), device.uuid.size()));
    row.Set("totalBytes", static_cast<double>(device.total_bytes));
    devices.Set(devices.Length(), row);
  }
  auto result = Napi::Object::New(info.Env());
  result.Set("driverVersion", found.driver_version);
  result.Set("devices", devices);
  result.Set("reason", found.reason);
  return result;
}

napi_value parse(const Napi::CallbackInfo& info) {
  return from_integer(info.Env(), cuda::parse_device(info[0].As<Napi::String>().Utf8Value()));
}

napi_value copy(const Napi::CallbackInfo& info) {
  const Tensor source = to_tensor_anywhere(info[0]);
  const int device = to_device(info[1]);
  Task task;
  return add_new(info.Env(), [&] { return cuda::copy_to(source, device, task); });
}

napi_value start_copying(const Napi::CallbackInfo& info) {
  return start_job(
      info.Env(), [source = to_tensor_anywhere(info[0]), device = to_device(info[1])](Task& task) -> Finish {
        return [result = cuda::copy_to(source, device, task)](Napi::Env env) { return add_tensor(env, result); };
      });
}

}  // namespace

void register_devices(Napi::Env, Napi::Object exports) {
  cuda::allow_pinning();
  define(exports, "deviceSurvey", survey);
  define(exports, "deviceParse", parse);
  define(exports, "tensorCopy", copy);
  define(exports, "tensorCopyJob", start_copying);
}

}  // namespace tensorspan
