#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace tensorspan {

enum class Code {
  InvalidArgument,
  Shape,
  DType,
  Disposed,
  OutOfMemory,
  TooLarge,
  DLPack,
  Protocol,
  Unsupported,
  System,
  /// A checkpoint that is damaged, or is none.
  Format,
  Checksum,
  /// A file that cannot be opened, read or written.
  File,
  Aborted,
  /// A tensor that is on the wrong device for an operation.
  Device,
  /// No CUDA driver, or no such GPU.
  NoDevice,
  /// The CUDA driver has failed, or device memory has been lost.
  Cuda,
};

/// The `code` that users see in both languages, such as "ERR_SHAPE".
const char* code_name(Code code);

/// The only exception that the core throws on purpose. Bindings turn it into a `TensorspanError`.
class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message, int system_error = 0)
      : std::runtime_error(message), code_(code), system_error_(system_error) {}
  Code code() const { return code_; }
  /// The `errno` behind a `Code::File`, else 0.
  int system_error() const { return system_error_; }

 private:
  Code code_;
  int system_error_;
};

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Code code, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(code, message.str());
}

/// Throws `Code::System` for the current `errno`. `action` completes "Cannot ...".
[[noreturn]] void fail_system(const std::string& action);

/// Throws `Code::File` for the current `errno`, as "Cannot <verb> <path>: ...".
[[noreturn]] void fail_file(const char* verb, const std::string& path);

}  // namespace tensorspan
