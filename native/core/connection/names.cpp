#include "core/connection/names.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/codec/checksum.h"
#include "core/os/identity.h"
#include "core/value/value.h"

namespace tensorspan {

bool is_server_name(std::string_view name) {
  uint8_t previous = 0;
  for (const auto byte : std::as_bytes(std::span(name))) {
    const auto unit = static_cast<uint8_t>(byte);
    // The control characters U+0080 to U+009F are 0xC2 and then their own number.
    if (unit < 0x20 || unit == 0x7f || (previous == 0xc2 && unit < 0xa0)) return false;
    previous = unit;
  }
  return !name.empty() && is_utf8(name);
}

os::LocalName to_local_name(std::string_view name) {
  if (!is_server_name(name)) fail(Code::InvalidArgument, "A server cannot have the name ", quote(name), ".");
  return {std::string(name.size() <= os::LocalName::kLongestLabel ? name : ""),
          checksum_of(Algorithm::Sha256, std::as_bytes(std::span(name))).hex()};
}

std::string random_server_name() {
  std::string name;
  while (name.size() <= os::LocalName::kLongestLabel) name += std::to_string(os::random_id());
  return name;
}

std::vector<std::string> served_names() {
  std::vector<std::string> names = os::listed_labels();
  std::ranges::sort(names);
  return names;
}

}  // namespace tensorspan
