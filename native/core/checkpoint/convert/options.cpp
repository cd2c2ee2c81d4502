#include "core/checkpoint/write/options.h"

#include "core/checkpoint/convert/transform.h"
#include "core/quant/mixes.h"
#include "core/quant/quant.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

std::vector<std::string> parse_patterns(std::string_view option, const Value& value) {
  const bool is_list = value.is(Kind::List) || value.is(Kind::Tuple);
  // An empty `include` could mean all or nothing.
  if (is_list && value.children.empty() && option == "include") refuse_option(option, "one pattern or more", value);
  std::vector<std::string> patterns;
  for (const Value& pattern : is_list ? std::span(value.children) : std::span(&value, 1)) {
    if (!pattern.is(Kind::Text)) refuse_option(option, "a pattern or a list of them", pattern);
    patterns.push_back(pattern.text);
  }
  return patterns;
}

std::vector<std::string> parse_texts(std::string_view option, const Value& list) {
  std::vector<std::string> texts;
  for (const Value& text : list.children) {
    if (!is_text(text)) refuse_option(option, "made of names in text", text);
    texts.push_back(text.text);
  }
  return texts;
}

/// Each language turns what its caller gave into a list of pairs.
std::vector<RenameRule> parse_rename_rules(const Value& pairs) {
  std::vector<RenameRule> rules;
  for (const Value& pair : pairs.children) {
    std::vector<std::string> names = parse_texts("rename", pair);
    if (names.size() != 2) refuse_option("rename", "pairs of an old name and a new one", pair);
    rules.push_back({std::move(names[0]), std::move(names[1])});
  }
  return rules;
}

/// The row of `table` that `value` names, among those that are `usable`.
template <typename Row, typename Usable>
const Row& parse_name(std::string_view option, const Value& value, std::span<const Row> table, Usable usable) {
  std::string names;
  for (const Row& row : table) {
    if (!usable(row)) continue;
    if (value.is(Kind::Text) && value.text == row.name) return row;
    names.append(names.empty() ? "one of " : ", ").append(row.name);
  }
  refuse_option(option, names, value);
}

/// Takes upper case too, since llama.cpp's tools and the names of models' files have it.
void parse_quantize(const Value& value, ConvertOptions& parsed) {
  std::string wanted = value.is(Kind::Text) ? value.text : "";
  for (char& letter : wanted) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  std::string names;
  const auto offer = [&](std::string_view name) {
    names.append(names.empty() ? "one of " : ", ").append(name);
    return name == wanted;
  };
  for (const QuantType& type : quant_types()) {
    if (type.quantize != nullptr && type.block_length > 1 && offer(type.name)) parsed.quantize = &type;
  }
  for (const QuantMix& mix : kQuantMixes) {
    if (!offer(mix.name)) continue;
    parsed.quantize = find_quant_type(mix.type);
    parsed.mix = mix.name;
  }
  if (parsed.quantize == nullptr) refuse_option("quantize", names, value);
}

}  // namespace

ConvertOptions parse_convert_options(Value options) {
  const auto take = [&](std::string_view name) {
    std::optional<Value> value = options.take(name);
    return value && !value->is(Kind::Null) ? value : std::nullopt;
  };
  ConvertOptions parsed;
  if (const auto value = take("dtype")) {
    parsed.dtype =
        parse_name("dtype", *value, dtypes(), [](const DTypeInfo& row) { return is_castable(row.dtype); }).dtype;
  }
  if (const auto value = take("quantize")) parse_quantize(*value, parsed);
  if (const auto value = take("dequantize")) parsed.dequantize = parse_bool_option("dequantize", *value);
  if (const auto value = take("allow_overflow")) parsed.allow_overflow = parse_bool_option("allow_overflow", *value);
  if (const auto value = take("root")) {
    if (!is_text(*value)) refuse_option("root", "a dotted path", *value);
    parsed.root = value->text;
  }
  if (const auto value = take("new_names")) parsed.new_names = parse_texts("rename", *value);
  if (const auto value = take("rename")) parsed.rename = parse_rename_rules(*value);
  if (const auto value = take("untie")) parsed.untie = parse_bool_option("untie", *value);
  if (const auto value = take("include")) parsed.include = parse_patterns("include", *value);
  if (const auto value = take("exclude")) parsed.exclude = parse_patterns("exclude", *value);
  if (const auto value = take("strict")) parsed.strict = parse_bool_option("strict", *value);
  if (const auto value = take("overwrite")) parsed.overwrite = parse_bool_option("overwrite", *value);
  parsed.write = parse_write_options(options);
  return parsed;
}

}  // namespace tensorspan
