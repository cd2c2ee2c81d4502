#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "core/codec/checksum.h"
#include "core/value/wire.h"
#include "fuzz.h"

namespace tensorspan::fuzz {

void require(bool holds, std::string_view promise, std::string_view detail) {
  if (holds) return;
  std::fprintf(stderr, "Broken promise: %.*s. %.*s\n", static_cast<int>(promise.size()), promise.data(),
               static_cast<int>(detail.size()), detail.empty() ? "" : detail.data());
  std::abort();
}

void check_refusal(const Error& error, std::initializer_list<Code> codes) {
  const std::string_view message = error.what();
  if (std::ranges::find(codes, error.code()) == codes.end()) {
    require(false, std::string("no refusal here has the code ") + code_name(error.code()), message);
  }
  const auto is_control = [](unsigned char byte) { return (byte < 0x20 && byte != '\n') || byte == 0x7f; };
  require(is_utf8(message) && std::ranges::none_of(message, is_control), "a message is printable text", message);
}

void check_crossing(const Value& value) {
  const std::string encoded = to_wire(value);
  try {
    from_wire(bytes_of(encoded));
  } catch (const Error& error) {
    require(false, "a value that was read can be encoded and decoded", error.what());
  }
}

uint64_t touch(const Tensor& tensor) {
  const Extent extent = tensor.extent();
  if (extent.size() == 0) return 0;
  // The hash's library is not instrumented, but the copy is.
  const std::vector<std::byte> copy(tensor.data() + extent.low, tensor.data() + extent.high);
  return checksum_of(Algorithm::Crc32, copy).as_integer();
}

}  // namespace tensorspan::fuzz
