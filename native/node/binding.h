#pragma once

#include <napi.h>

#include <cstdint>
#include <span>
#include <type_traits>

#include "core/base/error.h"

namespace tensorspan {

/// Throws unless `status` is `napi_ok`. An exception that JavaScript has pending reaches the caller unchanged.
void check(napi_status status);

/// Gives a `TensorspanError` as a value, for callbacks and rejections. Null once the environment can no longer run
/// code.
napi_value make_error(napi_env env, Code code, const char* message, int system_error = 0) noexcept;

/// Inside a `catch` block: throws the current C++ exception into JavaScript, as a `TensorspanError` unless it came
/// from JavaScript.
void throw_current(napi_env env) noexcept;

/// Exports a flat function that takes a `const Napi::CallbackInfo&` and returns `void`, a `napi_value` or any
/// `Napi::Value`. No C++ exception leaves it.
template <typename Result>
void define(Napi::Object exports, const char* name, Result (*function)(const Napi::CallbackInfo&)) {
  using Function = decltype(function);
  const napi_callback call = [](napi_env env, napi_callback_info raw) -> napi_value {
    try {
      const Napi::CallbackInfo info(env, raw);
      if constexpr (std::is_void_v<Result>) {
        reinterpret_cast<Function>(info.Data())(info);
      } else {
        return reinterpret_cast<Function>(info.Data())(info);
      }
    } catch (...) {
      throw_current(env);
    }
    return nullptr;
  };
  napi_value value = nullptr;
  check(napi_create_function(exports.Env(), name, NAPI_AUTO_LENGTH, call, reinterpret_cast<void*>(function), &value));
  check(napi_set_named_property(exports.Env(), exports, name, value));
}

/// Does the same for a lambda without captures.
template <typename Lambda>
  requires std::is_class_v<Lambda>
void define(Napi::Object exports, const char* name, Lambda lambda) {
  define(exports, name, +lambda);
}

/// Reads a safe integer, such as a tensor's id. Anything else throws `Code::InvalidArgument`.
int64_t to_integer(Napi::Value value);
napi_value from_integer(napi_env env, int64_t value);
/// Gives the bytes of a `Buffer`.
std::span<std::byte> to_bytes(Napi::Value buffer);

void register_errors(Napi::Env env, Napi::Object exports);

}  // namespace tensorspan
