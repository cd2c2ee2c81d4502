#include "core/value/json.h"

#include <gtest/gtest.h>

#include "core/base/error.h"

namespace tensorspan {
namespace {

using namespace std::string_literals;

std::string json_refusal(const std::string& text) {
  try {
    parse_json(text);
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Code::Format);
    return error.what();
  }
  return "accepted";
}

TEST(Json, WritesWhatPythonWrites) {
  // On the right is json.dumps(json.loads(left), separators=(",", ":"), ensure_ascii=False).
  const std::pair<std::string, std::string> cases[] = {
      {R"([NaN, Infinity, -Infinity, null, true, false])", R"([NaN,Infinity,-Infinity,null,true,false])"},
      {R"([0, -0, -0.0, 1.0, 1E2, 0.1, 0.0001, 0.00001])", R"([0,0,-0.0,1.0,100.0,0.1,0.0001,1e-05])"},
      {R"([1e15, 1e16, 9007199254740993.0, 123456789.125])",
       R"([1000000000000000.0,1e+16,9007199254740992.0,123456789.125])"},
      {R"([5e-324, 1.7976931348623157e308, 1e23])", R"([5e-324,1.7976931348623157e+308,1e+23])"},
      {R"([-9223372036854775809, 123456789012345678901234567890])",
       R"([-9223372036854775809,123456789012345678901234567890])"},
      {R"({"2": {}, "1": [], "__proto__": 1, "": 2})", R"({"2":{},"1":[],"__proto__":1,"":2})"},
      {R"("\u0000\u001f\b\f\n\r\t\"\\\/")", R"("\u0000\u001f\b\f\n\r\t\"\\/")"},
      {R"("\u00e9 é \ud83d\ude00")", R"("é é 😀")"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(to_json(parse_json(text)), expected);
}

TEST(Json, KeepsIntegersApartFromFloats) {
  const Value list = parse_json("\xef\xbb\xbf[1, 1.0, 1e0, 9223372036854775807, 9223372036854775808]\r\n");
  std::vector<Value::Kind> kinds;
  for (const Value& item : list.children) kinds.push_back(item.kind);
  using enum Value::Kind;
  EXPECT_EQ(kinds, (std::vector{Int, Float, Float, Int, BigInt}));
  const std::string longest(308, '9');
  EXPECT_EQ(to_json(parse_json(longest)), longest);
}

TEST(Json, RefusesWhatPythonRefuses) {
  for (const std::string& text : {""s, "[1,]"s, "{'a':1}"s, "01"s, "1."s, "Inf"s, "-NaN"s, "NInf"s, "NaN.5"s, "nan"s,
                                  "Infinit"s, "[1] 2"s, "[1]\0"s, "\"a\nb\""s, "\"\xff\""s, "\"\\x41\""s, "{1:2}"s}) {
    EXPECT_NE(json_refusal(text), "accepted") << text;
  }
}

TEST(Json, NamesTheCauseOfARefusal) {
  EXPECT_EQ(json_refusal("[1, ?]"), "its JSON is malformed at byte 4: Invalid value.");
  EXPECT_EQ(json_refusal(R"({"a":1,"b":2,"\u0061":3})"), "its JSON has the key \"a\" twice.");
  EXPECT_EQ(json_refusal(std::string(1'000'000, '[')), "its JSON is nested more than 200 deep.");
  EXPECT_EQ(json_refusal(std::string(200, '[') + std::string(200, ']')), "accepted");
  EXPECT_NE(json_refusal(R"("\udc00")").find("not UTF-8"), std::string::npos);
}

TEST(Json, RefusesToWriteWhatItCannotHold) {
  using enum Value::Kind;
  for (const Value& value : {Value::from_bytes("a"), Value::of(Set), Value::from_item(0), Value::from_text("\xff"),
                             Value::of(Dict, {Value::from_int(1), Value()})}) {
    EXPECT_THROW(to_json(value), Error);
  }
}

}  // namespace
}  // namespace tensorspan
