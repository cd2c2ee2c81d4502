#pragma once

#include <node_api.h>

#include <cstddef>
#include <memory>

namespace tensorspan {

/// An ArrayBuffer over `data` whose bytes V8 leaves out of its own count, or null where this runtime cannot make one.
///
/// V8 counts each Node-API external buffer as new memory, and starts a full collection for every 64 MiB of them, even
/// when they view the same pages. That costs more than computing a result of that size. The `Collector` already reports
/// the memory that is really alive.
///
/// `owner` is dropped as soon as no ArrayBuffer has the memory, on any thread.
napi_value create_uncounted_buffer(napi_env env, std::byte* data, size_t size, std::shared_ptr<void> owner);

}  // namespace tensorspan
