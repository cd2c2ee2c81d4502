#include "core/formats/safetensors/format.h"

#include <algorithm>

#include "core/formats/safetensors/safetensors.h"

namespace tensorspan {
namespace {

/// There is no magic number, only a length and then a brace. A length that reads as text belongs to a text file.
bool detect(std::string_view start, uint64_t) {
  if (start.size() <= safetensors::kLengthSize) return false;
  const auto is_control = [](unsigned char byte) { return byte < '\t' || byte == 0xff; };
  if (std::ranges::none_of(start.substr(0, safetensors::kLengthSize), is_control)) return false;
  const size_t first = start.find_first_not_of(" \t\r\n", safetensors::kLengthSize);
  return first == start.npos || start[first] == '{';
}

}  // namespace

const Format kSafetensors{"safetensors", ".safetensors", detect, safetensors::read, safetensors::create};

}  // namespace tensorspan
