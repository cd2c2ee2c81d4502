#include "core/base/error.h"

#include <cerrno>
#include <system_error>

namespace tensorspan {

const char* code_name(Code code) {
  switch (code) {
    case Code::InvalidArgument:
      return "ERR_INVALID_ARGUMENT";
    case Code::Shape:
      return "ERR_SHAPE";
    case Code::DType:
      return "ERR_DTYPE";
    case Code::Disposed:
      return "ERR_DISPOSED";
    case Code::OutOfMemory:
      return "ERR_OUT_OF_MEMORY";
    case Code::TooLarge:
      return "ERR_TOO_LARGE";
    case Code::DLPack:
      return "ERR_DLPACK";
    case Code::Protocol:
      return "ERR_PROTOCOL";
    case Code::Unsupported:
      return "ERR_UNSUPPORTED";
    case Code::Format:
      return "ERR_FORMAT";
    case Code::Checksum:
      return "ERR_CHECKSUM";
    case Code::File:
      return "ERR_FILE";
    case Code::Aborted:
      return "ERR_ABORTED";
    case Code::Device:
      return "ERR_DEVICE";
    case Code::NoDevice:
      return "ERR_NO_DEVICE";
    case Code::Cuda:
      return "ERR_CUDA";
    case Code::System:
      break;
  }
  return "ERR_SYSTEM";
}

void fail_system(const std::string& action) {
  const int cause = errno;
  const char* advice = cause == EMFILE ? " Raise the limit with `ulimit -n`." : "";
  fail(Code::System, "Cannot ", action, ": ", std::generic_category().message(cause), ".", advice);
}

void fail_file(const char* verb, const std::string& path) {
  const int cause = errno;
  const std::string reason = std::generic_category().message(cause);
  throw Error(Code::File, "Cannot " + std::string(verb) + " " + path + ": " + reason + ".", cause);
}

}  // namespace tensorspan
