#include "core/formats/pytorch/pickle_text.h"

#include <rapidjson/encodings.h>

#include <charconv>

namespace tensorspan::pytorch {
namespace {

/// Takes `count` hex digits from the start of `rest`.
std::optional<uint32_t> take_hex(std::string_view& rest, size_t count) {
  uint32_t code = 0;
  if (rest.size() < count || std::from_chars(rest.data(), rest.data() + count, code, 16).ptr != rest.data() + count)
    return {};
  rest.remove_prefix(count);
  return code;
}

char take_letter(std::string_view& rest) {
  const char letter = rest.front();
  rest.remove_prefix(1);
  return letter;
}

}  // namespace

std::optional<std::string> integer_of_decimal(std::string_view digits) {
  const bool is_negative = digits.starts_with('-');
  digits.remove_prefix(is_negative);
  if (digits.empty() || digits.find_first_not_of("0123456789") != digits.npos) return {};
  // Subtracting each digit builds a negative number.
  std::string bytes(1, 0);
  for (const char digit : digits) {
    bytes += bytes.back() & 0x80 ? '\xff' : '\0';
    int carry = is_negative ? '0' - digit : digit - '0';
    for (char& byte : bytes) {
      carry += static_cast<unsigned char>(byte) * 10;
      byte = static_cast<char>(carry);
      carry >>= 8;
    }
    if (bytes.back() == (bytes[bytes.size() - 2] & 0x80 ? '\xff' : '\0')) bytes.pop_back();
  }
  return bytes;
}

std::optional<std::string> unescape_string(std::string_view literal) {
  if (literal.size() < 2 || literal.front() != literal.back() || (literal[0] != '\'' && literal[0] != '"')) return {};
  std::string bytes;
  for (std::string_view rest = literal.substr(1, literal.size() - 2); !rest.empty();) {
    char letter = take_letter(rest);
    if (letter == '\\') {
      if (rest.empty()) return {};
      letter = take_letter(rest);
      const size_t known = std::string_view("\\'\"nrt").find(letter);
      const std::optional<uint32_t> code = letter == 'x' ? take_hex(rest, 2) : std::nullopt;
      if (!code && known == std::string_view::npos) return {};
      letter = code ? static_cast<char>(*code) : "\\'\"\n\r\t"[known];
    }
    bytes += letter;
  }
  return bytes;
}

std::optional<std::string> unescape_unicode(std::string_view escaped) {
  // RapidJSON's own buffer does arithmetic on a null pointer.
  struct Output {
    void Put(char byte) { bytes += byte; }
    std::string bytes;
  } text;
  while (!escaped.empty()) {
    std::optional<uint32_t> code = static_cast<unsigned char>(take_letter(escaped));
    if (code == uint32_t{'\\'} && (escaped.starts_with('u') || escaped.starts_with('U'))) {
      const size_t count = take_letter(escaped) == 'u' ? 4 : 8;
      code = take_hex(escaped, count);
    }
    if (!code || *code > 0x10ffff) return {};
    rapidjson::UTF8<>::Encode(text, *code);
  }
  return std::move(text.bytes);
}

}  // namespace tensorspan::pytorch
