#include "core/file/text.h"

#include <cstdint>
#include <string_view>
#include <utility>

namespace tensorspan {
namespace {

using namespace std::string_view_literals;

void append_utf8(std::string& out, uint32_t point) {
  const int trailing = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  static constexpr uint32_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  out += static_cast<char>(kLeads[trailing] | point >> (6 * trailing));
  for (int at = trailing; at-- > 0;) out += static_cast<char>(0x80 | (point >> (6 * at) & 0x3f));
}

/// Stops at the first unit that is broken or cut off, and returns whether there was none.
bool transcode(std::string_view bytes, size_t width, bool is_big_endian, std::string& out) {
  const auto next = [&] {
    uint32_t unit = 0;
    for (size_t at = 0; at < width; ++at) {
      unit = unit << 8 | static_cast<unsigned char>(bytes[is_big_endian ? at : width - 1 - at]);
    }
    bytes.remove_prefix(width);
    return unit;
  };
  while (bytes.size() >= width) {
    uint32_t point = next();
    if (width == 2 && point >> 10 == 0x36 && bytes.size() >= width) {
      const uint32_t low = next();
      if (low >> 10 != 0x37) return false;
      point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
    }
    if (point >> 11 == 0x1b || point > 0x10ffff) return false;
    append_utf8(out, point);
  }
  return bytes.empty();
}

}  // namespace

bool decode_text(std::string& text) {
  const bool is_big_endian = text.starts_with('\0') || text.starts_with("\xfe\xff");
  const bool is_wide = is_big_endian || text.starts_with("\xff\xfe") || (text.size() > 1 && text[1] == '\0');
  bool is_whole = true;
  if (is_wide && text.size() >= 4) {
    const size_t width = text.compare(is_big_endian ? 0 : 2, 2, "\0\0"sv) == 0 ? 4 : 2;
    const std::string bytes = std::exchange(text, {});
    is_whole = transcode(bytes, width, is_big_endian, text);
  }
  size_t marks = 0;
  while (std::string_view(text).substr(marks).starts_with("\xef\xbb\xbf")) marks += 3;
  text.erase(0, marks);
  return is_whole;
}

}  // namespace tensorspan
