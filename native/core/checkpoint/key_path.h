#pragma once

#include <string>
#include <string_view>

#include "core/value/value.h"

namespace tensorspan {

/// Names and the nesting JSON spell bytes in hex.
inline std::string to_hex(std::string_view bytes) {
  std::string digits;
  digits.reserve(2 * bytes.size());
  for (const char byte : bytes) {
    digits += "0123456789abcdef"[static_cast<unsigned char>(byte) >> 4];
    digits += "0123456789abcdef"[byte & 15];
  }
  return digits;
}

/// The keys and indices that lead to a value, joined by ".".
class KeyPath {
 public:
  template <typename Visit>
  void enter(std::string_view step, Visit&& visit) {
    const size_t length = text_.size();
    text_.append(steps_++ == 0 ? "" : ".").append(step);
    visit();
    --steps_;
    text_.resize(length);
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t steps_ = 0;
};

}  // namespace tensorspan
