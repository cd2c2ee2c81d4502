#pragma once

#include <napi.h>

namespace tensorspan {

/// Exports the functions of src/native/bridge.ts.
void register_bridge(Napi::Env env, Napi::Object exports);
/// The part of those that concerns the ring.
void register_ring(Napi::Object exports);
/// The part that reaches a process which serves a name.
void register_connect(Napi::Object exports);
/// The part for a worker that shares no memory with this process.
void register_copied_tensors(Napi::Object exports);

}  // namespace tensorspan
