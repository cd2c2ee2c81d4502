#include "node/binding.h"

#include <cmath>
#include <new>

#include "core/tensor/tensor.h"
#include "node/state.h"

namespace tensorspan {
namespace {

struct ErrorFactory {
  explicit ErrorFactory(napi_env) {}
  Napi::FunctionReference make;
};

void set_error_factory(const Napi::CallbackInfo& info) {
  if (!info[0].IsFunction()) fail(Code::InvalidArgument, "Expected the error factory to be a function.");
  state<ErrorFactory>(info.Env()).make = Napi::Persistent(info[0].As<Napi::Function>());
}

void throw_error(napi_env env, Code code, const char* message, int system_error = 0) noexcept {
  if (napi_value error = make_error(env, code, message, system_error)) napi_throw(env, error);
}

}  // namespace

void check(napi_status status) {
  if (status != napi_ok) fail(Code::System, "A Node-API call failed with status ", static_cast<int>(status), ".");
}

napi_value make_error(napi_env env, Code code, const char* message, int system_error) noexcept {
  try {
    napi_value arguments[3];
    napi_value error = nullptr;
    check(napi_create_string_utf8(env, code_name(code), NAPI_AUTO_LENGTH, &arguments[0]));
    check(napi_create_string_utf8(env, message, NAPI_AUTO_LENGTH, &arguments[1]));
    check(napi_create_int32(env, system_error, &arguments[2]));
    const Napi::FunctionReference& make = state<ErrorFactory>(env).make;
    check(make.IsEmpty() ? napi_create_error(env, arguments[0], arguments[1], &error)
                         : napi_call_function(env, Napi::Env(env).Undefined(), make.Value(), 3, arguments, &error));
    return error;
  } catch (...) {
    return nullptr;
  }
}

void throw_current(napi_env env) noexcept {
  bool is_pending = false;
  if (napi_is_exception_pending(env, &is_pending) != napi_ok || is_pending) return;
  try {
    throw;
  } catch (const Error& error) {
    throw_error(env, error.code(), error.what(), error.system_error());
  } catch (const Napi::Error& error) {
    try {
      error.ThrowAsJavaScriptException();
    } catch (...) {
      // The thread is being terminated, so nobody is left to tell.
    }
  } catch (const std::bad_alloc&) {
    throw_error(env, Code::OutOfMemory, "The process is out of memory.");
  } catch (const std::exception& error) {
    throw_error(env, Code::System, error.what());
  } catch (...) {
    throw_error(env, Code::System, "Native code threw an unknown exception.");
  }
}

int64_t to_integer(Napi::Value value) {
  double number = 0;
  if (napi_get_value_double(value.Env(), value, &number) != napi_ok ||
      !(std::abs(number) <= static_cast<double>(kMaxSize)) ||
      static_cast<double>(static_cast<int64_t>(number)) != number) {
    fail(Code::InvalidArgument, "Expected a safe integer.");
  }
  return static_cast<int64_t>(number);
}

napi_value from_integer(napi_env env, int64_t value) {
  napi_value result = nullptr;
  check(napi_create_int64(env, value, &result));
  return result;
}

std::span<std::byte> to_bytes(Napi::Value buffer) {
  void* data = nullptr;
  size_t size = 0;
  check(napi_get_buffer_info(buffer.Env(), buffer, &data, &size));
  return {static_cast<std::byte*>(data), size};
}

void register_errors(Napi::Env, Napi::Object exports) { define(exports, "setErrorFactory", set_error_factory); }

}  // namespace tensorspan
