#include "core/display/image.h"

#include <zlib.h>

#include <algorithm>

#include "core/base/error.h"

namespace tensorspan::display {
namespace {

std::string big_endian(size_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
          static_cast<char>(value)};
}

const Bytef* bytes_of(const std::string& text) { return reinterpret_cast<const Bytef*>(text.data()); }

std::string chunk(const char* type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body + big_endian(crc32(0, bytes_of(body), static_cast<uInt>(body.size())));
}

std::string compressed(const std::string& data) {
  uLongf size = compressBound(data.size());
  std::string out(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(out.data()), &size, bytes_of(data), data.size()) != Z_OK) {
    fail(Code::OutOfMemory, "there is no memory for its picture.");
  }
  out.resize(size);
  return out;
}

std::string base64(const std::string& data) {
  static constexpr char kDigits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string out;
  for (size_t at = 0; at < data.size(); at += 3) {
    const size_t count = std::min<size_t>(3, data.size() - at);
    uint32_t bits = 0;
    for (size_t byte = 0; byte < 3; ++byte) bits = bits << 8 | (byte < count ? bytes_of(data)[at + byte] : 0u);
    for (size_t digit = 0; digit < 4; ++digit) out += digit <= count ? kDigits[bits >> (18 - 6 * digit) & 63] : '=';
  }
  return out;
}

}  // namespace

std::string image_tag(std::span<const uint8_t> pixels, size_t width, std::span<const Colour> palette,
                      const std::string& attributes) {
  std::string colours, alphas, lines;
  for (const Colour& colour : palette) {
    colours += {static_cast<char>(colour.red), static_cast<char>(colour.green), static_cast<char>(colour.blue)};
    alphas += static_cast<char>(colour.alpha);
  }
  alphas.erase(alphas.find_last_not_of('\xff') + 1);
  // Each line starts with its filter, which is none.
  for (size_t at = 0; at < pixels.size(); at += width) {
    lines.append(1, '\0').append(reinterpret_cast<const char*>(&pixels[at]), width);
  }
  const std::string eight_bit_palette{8, 3, 0, 0, 0};
  const std::string png = "\x89PNG\r\n\x1a\n" +
                          chunk("IHDR", big_endian(width) + big_endian(pixels.size() / width) + eight_bit_palette) +
                          chunk("PLTE", colours) + (alphas.empty() ? "" : chunk("tRNS", alphas)) +
                          chunk("IDAT", compressed(lines)) + chunk("IEND", "");
  return "<img " + attributes + " src=\"data:image/png;base64," + base64(png) + "\">";
}

}  // namespace tensorspan::display
