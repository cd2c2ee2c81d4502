#include <gtest/gtest.h>

#include "core/base/error.h"
#include "core/value/wire.h"

namespace tensorspan {
namespace {

using namespace std::string_literals;

std::optional<Code> wire_refusal(const std::string& bytes) try {
  from_wire(std::as_bytes(std::span(bytes)));
  return {};
} catch (const Error& error) {
  return error.code();
}

std::string big_integer(const std::string& digits) {
  return "\x92\x05\xda"s + static_cast<char>(digits.size() >> 8) + static_cast<char>(digits.size()) + digits;
}

TEST(ValueWire, RefusesAnObjectWhoseNameIsNotUtf8) {
  EXPECT_EQ(wire_refusal("\x98\x0c\xa1\x61\xc2\xc0\xc0\xc0\xc0\xc0"), std::nullopt);
  EXPECT_EQ(wire_refusal("\x98\x0c\xa1\x87\xc2\xc0\xc0\xc0\xc0\xc0"), Code::Protocol);
}

TEST(ValueWire, RefusesAnIntegerThatItCouldNotGiveBack) {
  EXPECT_EQ(wire_refusal(big_integer("-" + std::string(20, 'f'))), std::nullopt);
  for (const char* digits : {"", "-", "1-2"}) EXPECT_EQ(wire_refusal(big_integer(digits)), Code::Protocol) << digits;
  EXPECT_EQ(wire_refusal(big_integer(std::string(4000, 'f'))), Code::TooLarge);
}

TEST(ValueWire, CarriesTextThatStartsWithAByteOrderMarkAsUtf16) {
  const std::string text = "\xef\xbb\xbfz\xc3\xa9\xf0\x9f\x98\x80";
  const std::string wire = to_wire(Value::from_text(text));
  EXPECT_TRUE(wire.ends_with("\xff\xfez\0\xe9\0\x3d\xd8\0\xde"s));
  EXPECT_EQ(from_wire(std::as_bytes(std::span(wire))).text, text);
}

TEST(ValueWire, RefusesUtf16ThatIsBroken) {
  EXPECT_EQ(wire_refusal("\x92\x07\xc4\x02\x3d\xd8"), Code::InvalidArgument);
  EXPECT_EQ(wire_refusal("\x92\x07\xc4\x04\0\xdez\0"s), Code::InvalidArgument);
  EXPECT_EQ(wire_refusal("\x92\x07\xc4\x01z"), Code::Protocol);
}

}  // namespace
}  // namespace tensorspan
