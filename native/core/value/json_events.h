#pragma once

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <string>
#include <string_view>

#include "core/base/error.h"
#include "core/value/value.h"

namespace tensorspan {

/// Passes JSON to `listener` as it is read, for input that is too large to become a `Value` first. The listener has:
///
///     null(), boolean(bool), number(string_view), text(string_view), key(string_view), open(Value::Kind), close()
///
/// Numbers come as they are spelled, and may be any mix of digits, "NaN" and "Inf". Text and keys are UTF-8, and point
/// into `json`, which is overwritten. Throws `Code::Format` with a message fragment that starts with `subject`.
template <typename Listener>
void read_json_events(std::string& json, std::string_view subject, Listener& listener) {
  struct Handler : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
    Listener& to;
    size_t depth = 0;
    const char* fault = nullptr;

    explicit Handler(Listener& listener) : to(listener) {}
    bool Null() { return to.null(), true; }
    bool Bool(bool truth) { return to.boolean(truth), true; }
    bool RawNumber(const char* start, size_t size, bool) { return to.number({start, size}), true; }
    bool String(const char* start, size_t size, bool) {
      return is_text({start, size}) && (to.text({start, size}), true);
    }
    bool Key(const char* start, size_t size, bool) { return is_text({start, size}) && (to.key({start, size}), true); }
    bool StartObject() { return open(Value::Kind::Dict); }
    bool StartArray() { return open(Value::Kind::List); }
    bool EndObject(size_t) { return --depth, to.close(), true; }
    bool EndArray(size_t) { return --depth, to.close(), true; }

    bool is_text(std::string_view text) {
      unsigned char bits = 0;
      for (const char byte : text) bits |= static_cast<unsigned char>(byte);
      if (bits >= 0x80 && !is_utf8(text)) fault = "A string is not UTF-8.";
      return !fault;
    }
    bool open(Value::Kind kind) {
      if (++depth > kMaxValueDepth) return false;
      return to.open(kind), true;
    }
  } handler(listener);

  if (json.size() > UINT32_MAX) fail(Code::Format, subject, " has ", json.size(), " bytes, and the limit is 4 GiB.");
  constexpr unsigned kFlags =
      rapidjson::kParseInsituFlag | rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseNanAndInfFlag;
  rapidjson::InsituStringStream stream(json.data());
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, handler);
  if (handler.depth > kMaxValueDepth) fail(Code::Format, subject, " is nested more than ", kMaxValueDepth, " deep.");
  if (result.IsError()) {
    fail(Code::Format, subject, " is malformed at byte ", result.Offset(), ": ",
         handler.fault ? handler.fault : rapidjson::GetParseError_En(result.Code()));
  }
  // RapidJSON takes a NUL for the end.
  if (stream.Tell() != json.size()) fail(Code::Format, subject, " has a NUL at byte ", stream.Tell(), ".");
}

}  // namespace tensorspan
