#pragma once

#include <napi.h>

namespace tensorspan {

/// Exports the functions of src/native/bridge.ts, through the five below, which each have a file of their name.
void register_bridge(Napi::Env env, Napi::Object exports);

void register_connection(Napi::Object exports);
void register_frames(Napi::Object exports);
void register_supervision(Napi::Object exports);
void register_pipes(Napi::Object exports);
void register_copied_tensors(Napi::Object exports);

}  // namespace tensorspan
