#include "core/checkpoint/write/options.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <initializer_list>

#include "core/value/typed.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

constexpr int kDefaultLevel = 3;
constexpr int kLowestLevel = -131072;
constexpr int kHighestLevel = 22;

std::string number_text(const Value& value) {
  if (!value.is(Kind::Float)) return value.is(Kind::Int) ? std::to_string(value.integer) : value.text;
  char digits[32];
  return {digits, std::to_chars(digits, digits + sizeof digits, value.real).ptr};
}

void check_names(const Value& options, std::initializer_list<std::string_view> known) {
  if (options.is(Kind::Null)) return;
  if (!options.is(Kind::Dict))
    fail(Code::InvalidArgument, "The options must be a dict; got ", describe(options.kind), ".");
  for (size_t at = 0; at < options.children.size(); at += 2) {
    const std::string& name = options.children[at].text;
    if (std::ranges::find(known, name) == known.end())
      fail(Code::InvalidArgument, "There is no option ", quote(name), ".");
  }
}

const Value* given(const Value& options, std::string_view name) {
  const Value* value = options.find(name);
  return value != nullptr && !value->is(Kind::Null) ? value : nullptr;
}

/// Python users write `5e9`, which is a float.
std::optional<int64_t> whole_number(const Value& value) {
  if (value.is(Kind::Int)) return value.integer;
  if (!value.is(Kind::Float) || !(std::abs(value.real) <= kMaxSize) || value.real != std::trunc(value.real)) return {};
  return static_cast<int64_t>(value.real);
}

/// "5GB" is decimal and "512MiB" binary, as in Hugging Face's tools. Text that is no size gives 0.
double size_in(std::string text) {
  std::erase(text, ' ');
  for (char& letter : text) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{}) return 0;
  const std::string_view unit(end);
  if (unit.empty() || unit == "B") return number;
  const size_t power = std::string_view("KMGT").find(unit[0]) + 1;
  if (power == 0 || (unit.substr(1) != "B" && unit.substr(1) != "IB")) return 0;
  return std::round(number * std::pow(unit.size() == 2 ? 1000.0 : 1024.0, static_cast<double>(power)));
}

uint64_t parse_size(std::string_view option, const Value& value) {
  const auto size = whole_number(value.is(Kind::Text) ? Value::from_float(size_in(value.text)) : value);
  if (!size || *size < 1)
    refuse_option(option, R"(a positive number of bytes, or text such as "5GB" or "512MiB")", value);
  return static_cast<uint64_t>(*size);
}

std::optional<int> parse_level(const Value& value) {
  if (value.is(Kind::Text) && value.text == "zstd") return kDefaultLevel;
  const auto level = value.is(Kind::Bool) ? value.integer * kDefaultLevel : whole_number(value);
  if (!level || *level < kLowestLevel || *level > kHighestLevel) {
    refuse_option("compress", "a boolean or a zstd level up to 22", value);
  }
  return *level == 0 ? std::nullopt : std::optional(static_cast<int>(*level));
}

Algorithm parse_algorithm(const Value& value) {
  // SHA-256 is the one algorithm that every format with checksums has.
  if (value.is(Kind::Bool)) return value.integer != 0 ? Algorithm::Sha256 : Algorithm::None;
  const auto algorithm = value.is(Kind::Text) ? find_algorithm(value.text) : std::nullopt;
  if (!algorithm) refuse_option("checksum", R"(a boolean, "none", "crc32", "crc32c", "sha256" or "xxh3")", value);
  return *algorithm;
}

Encoding encoding_over(const Value& options, Encoding encoding) {
  if (const Value* value = given(options, "compress")) encoding.level = parse_level(*value);
  if (const Value* value = given(options, "shuffle")) encoding.shuffle = parse_bool_option("shuffle", *value);
  if (const Value* value = given(options, "chunk_size")) encoding.chunk_size = parse_size("chunk_size", *value);
  return encoding;
}

}  // namespace

void refuse_option(std::string_view option, std::string_view wanted, const Value& got) {
  const bool is_number = got.is(Kind::Int) || got.is(Kind::Float);
  fail(Code::InvalidArgument, "The option ", option, " must be ", wanted, "; got ",
       got.is(Kind::Text) ? quote(got.text) : (is_number ? number_text(got) : describe(got.kind)), ".");
}

bool parse_bool_option(std::string_view option, const Value& value) {
  if (!value.is(Kind::Bool)) refuse_option(option, "a boolean", value);
  return value.integer != 0;
}

Encoding parse_encoding(const Value& options, const Encoding& defaults) {
  check_names(options, {"compress", "shuffle", "chunk_size"});
  return encoding_over(options, defaults);
}

WriteOptions parse_write_options(const Value& options) {
  check_names(options, {"format", "version", "metadata", "compress", "shuffle", "chunk_size", "checksum", "alignment",
                        "max_shard_size", "sync", "objects", "metadata_types"});
  WriteOptions parsed;
  parsed.encoding = encoding_over(options, {});
  if (const Value* value = given(options, "format")) {
    if (!value->is(Kind::Text)) refuse_option("format", "text", *value);
    parsed.format = value->text;
  }
  if (const Value* value = given(options, "version")) {
    if (!value->is(Kind::Text) && !value->is(Kind::Int) && !value->is(Kind::Float)) {
      refuse_option("version", "text or a number", *value);
    }
    parsed.version = number_text(*value);
  }
  if (const Value* value = given(options, "metadata")) {
    if (!value->is(Kind::Dict)) refuse_option("metadata", "a dict", *value);
    parsed.metadata = *value;
    // Each language adds this option itself. It has the `type_of` of each value, in the order of the keys.
    const Value* types = given(options, "metadata_types");
    for (size_t at = 0; types != nullptr && at < std::min(types->children.size(), value->children.size() / 2); ++at) {
      apply_type(parsed.metadata.children[2 * at + 1], types->children[at]);
    }
  }
  if (const Value* value = given(options, "checksum")) parsed.checksum = parse_algorithm(*value);
  if (const Value* value = given(options, "alignment")) parsed.alignment = parse_size("alignment", *value);
  if (const Value* value = given(options, "max_shard_size"))
    parsed.max_shard_size = parse_size("max_shard_size", *value);
  if (const Value* value = given(options, "sync")) parsed.sync = parse_bool_option("sync", *value);
  if (const Value* value = given(options, "objects")) {
    if (!value->is(Kind::Text) || (value->text != "keep" && value->text != "data"))
      refuse_option("objects", R"("keep" or "data")", *value);
    parsed.objects = value->text == "keep" ? Objects::Keep : Objects::Data;
  }
  return parsed;
}

}  // namespace tensorspan
