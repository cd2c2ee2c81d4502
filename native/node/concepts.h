#pragma once

#include <napi.h>

/// Each of these functions exports those that a file in src/native/ declares.
namespace tensorspan {

// declarations.ts
void register_tensors(Napi::Env env, Napi::Object exports);
void register_matmul(Napi::Env env, Napi::Object exports);
void register_buffers(Napi::Env env, Napi::Object exports);
void register_capsules(Napi::Env env, Napi::Object exports);

// checkpoint.ts
void register_items(Napi::Env env, Napi::Object exports);
void register_checkpoints(Napi::Env env, Napi::Object exports);
void register_writers(Napi::Env env, Napi::Object exports);
void register_versions(Napi::Env env, Napi::Object exports);

// The file of the same name
void register_collector(Napi::Env env, Napi::Object exports);
void register_comparisons(Napi::Env env, Napi::Object exports);
void register_devices(Napi::Env env, Napi::Object exports);
void register_display(Napi::Env env, Napi::Object exports);
void register_elementwise(Napi::Env env, Napi::Object exports);
void register_inspection(Napi::Env env, Napi::Object exports);
void register_quantized(Napi::Env env, Napi::Object exports);
void register_reductions(Napi::Env env, Napi::Object exports);
void register_suppliers(Napi::Env env, Napi::Object exports);
void register_system(Napi::Env env, Napi::Object exports);

}  // namespace tensorspan
