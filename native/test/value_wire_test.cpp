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

}  // namespace
}  // namespace tensorspan
