#include "core/os/features.h"
#include "core/os/limits.h"
#include "core/os/memory_use.h"
#include "core/os/stopped_process.h"
#include "node/binding.h"
#include "node/concepts.h"

namespace tensorspan {
namespace {

Napi::Value number_or_null(Napi::Env env, std::optional<uint64_t> number) {
  return number ? Napi::Number::New(env, static_cast<double>(*number)) : env.Null();
}

napi_value system_features(const Napi::CallbackInfo& info) {
  auto features = Napi::Object::New(info.Env());
  for (const auto& [feature, name] : os::kFeatures) features.Set(std::string(name), os::has(feature));
  return features;
}

napi_value system_limits(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  auto limits = Napi::Object::New(env);
  limits.Set("cgroupMemory", number_or_null(env, os::control_group_memory_limit()));
  limits.Set("openFiles", number_or_null(env, os::limit_on(os::Limit::Descriptors)));
  limits.Set("addressSpace", number_or_null(env, os::limit_on(os::Limit::AddressSpace)));
  limits.Set("fileSize", number_or_null(env, os::limit_on(os::Limit::FileSize)));
  return limits;
}

template <std::optional<uint64_t> (*measure)(os::ProcessId)>
napi_value memory_of_process(const Napi::CallbackInfo& info) {
  return number_or_null(info.Env(), measure(static_cast<os::ProcessId>(to_integer(info[0]))));
}

napi_value is_process_stopped(const Napi::CallbackInfo& info) {
  return Napi::Boolean::New(info.Env(), os::is_stopped(static_cast<os::ProcessId>(to_integer(info[0]))));
}

}  // namespace

void register_system(Napi::Env, Napi::Object exports) {
  define(exports, "systemFeatures", system_features);
  define(exports, "systemLimits", system_limits);
  define(exports, "residentMemoryOf", memory_of_process<os::resident_memory_of>);
  define(exports, "faultedMemoryOf", memory_of_process<os::faulted_memory_of>);
  define(exports, "exclusiveMemoryOf", memory_of_process<os::exclusive_memory_of>);
  define(exports, "isProcessStopped", is_process_stopped);
}

}  // namespace tensorspan
