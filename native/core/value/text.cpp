#include "core/value/text.h"

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <iterator>

namespace tensorspan {
namespace {

using Utf8 = rapidjson::UTF8<>;
using Utf16 = rapidjson::UTF16<char16_t>;
using Utf32 = rapidjson::UTF32<char32_t>;

/// RapidJSON's input stream over a view. Past the end it gives zeros, which continue no character.
template <typename Unit>
struct UnitReader {
  using Ch = Unit;
  Ch Take() { return next == end ? Ch{} : *next++; }
  const Ch* next;
  const Ch* end;
};

/// RapidJSON's output stream over an iterator.
template <typename Unit, typename Iterator>
struct UnitWriter {
  using Ch = Unit;
  void Put(Ch unit) { *next++ = unit; }
  Iterator next;
};

/// Returns the end of the output, or nothing if `text` is not valid in the encoding `From`.
template <typename From, typename To, typename Iterator>
std::optional<Iterator> transcode(std::basic_string_view<typename From::Ch> text, Iterator out) {
  UnitReader<typename From::Ch> reader{text.data(), text.data() + text.size()};
  UnitWriter<typename To::Ch, Iterator> writer{out};
  while (reader.next != reader.end) {
    if (!rapidjson::Transcoder<From, To>::Transcode(reader, writer)) return {};
  }
  return writer.next;
}

}  // namespace

bool decode_text(std::string& text) {
  rapidjson::MemoryStream bytes(text.data(), text.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> reader(bytes);
  // A tool that took a byte-order mark for text may have put another before it.
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  if (reader.GetType() == rapidjson::kUTF8) {
    size_t start = 0;
    while (std::string_view(text).substr(start).starts_with(kMark)) start += kMark.size();
    text.erase(0, start);
    return true;
  }
  while (reader.Peek() == U'\ufeff') reader.Take();
  std::string decoded;
  UnitWriter<char, std::back_insert_iterator<std::string>> writer{std::back_inserter(decoded)};
  bool is_valid = true;
  // The reader gives a NUL at the end of the bytes.
  while (is_valid && reader.Peek() != 0) {
    is_valid = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, Utf8>::Transcode(reader, writer);
  }
  const bool is_whole = is_valid && bytes.Tell() == text.size();
  text = std::move(decoded);
  return is_whole;
}

char16_t* to_utf16(std::string_view text, char16_t* out) { return transcode<Utf8, Utf16>(text, out).value_or(nullptr); }

std::optional<std::string> from_utf16(std::u16string_view units) {
  std::string text;
  if (!transcode<Utf16, Utf8>(units, std::back_inserter(text))) return {};
  return text;
}

std::u32string to_utf32(std::string_view text) {
  std::u32string points;
  transcode<Utf8, Utf32>(text, std::back_inserter(points));
  return points;
}

std::optional<std::string> from_utf32(std::u32string_view points) {
  if (std::ranges::any_of(points, [](char32_t point) { return point >= 0xd800 && point <= 0xdfff; })) return {};
  std::string text;
  if (!transcode<Utf32, Utf8>(points, std::back_inserter(text))) return {};
  return text;
}

}  // namespace tensorspan
