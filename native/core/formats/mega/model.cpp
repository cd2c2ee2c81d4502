#include "core/formats/mega/model.h"

#include <algorithm>
#include <filesystem>

#include "core/file/file.h"
#include "core/formats/mega/spec.h"
#include "core/value/json.h"

namespace tensorspan::mega {
namespace {

namespace fs = std::filesystem;
using Kind = Value::Kind;

/// A config's key, and MEGA's after the architecture's name.
constexpr std::pair<std::string_view, std::string_view> kSizes[] = {
    {"max_position_embeddings", ".context_length"},
    {"hidden_size", ".embedding_length"},
    {"num_hidden_layers", ".block_count"},
    {"intermediate_size", ".feed_forward_length"},
    {"num_attention_heads", ".attention.head_count"},
    {"num_key_value_heads", ".attention.head_count_kv"},
    {"vocab_size", ".vocab_size"},
    {"head_dim", ".rope.dimension_count"},
};

constexpr std::pair<std::string_view, std::string_view> kSpecialTokens[] = {
    {"bos_token", "tokenizer.bos_token"},
    {"eos_token", "tokenizer.eos_token"},
    {"unk_token", "tokenizer.unknown_token"},
    {"pad_token", "tokenizer.padding_token"},
};

/// Null for a file that is not there.
Value read_object(const fs::path& path) {
  if (std::error_code error; !fs::exists(path, error)) return {};
  const FilePtr file = File::open(path);
  if (file->size() > kMaxHeaderSize) file->refuse("it has over ", kMaxHeaderSize, " bytes.");
  const std::string text = file->read(0, file->size(), "it");
  Value object;
  try {
    object = parse_json(text);
  } catch (const Error& error) {
    file->refuse(error.what());
  }
  if (!object.is(Kind::Dict)) file->refuse("it is ", describe(object.kind), ", not a JSON object.");
  return object;
}

/// Null when the key is absent.
const Value& member(const Value& object, std::string_view key) {
  static const Value kNull;
  const Value* value = object.find(key);
  return value != nullptr ? *value : kNull;
}

void describe_model(const Value& config, const std::string& name, Value& out) {
  const Value& nested = member(config, "text_config");
  std::string architecture = member(config, "model_type").text;
  if (architecture.empty()) architecture = member(nested, "model_type").text;
  if (architecture.empty()) architecture = "unknown";
  out.set("general.architecture", Value::from_text(architecture));
  if (is_utf8(name)) {
    out.set("general.name", Value::from_text(name));
    out.set("general.basename", Value::from_text(name));
  }
  out.set("mega.artifact.kind", Value::from_text("model"));
  if (const Value& classes = member(config, "architectures"); classes.is(Kind::List))
    out.set("model.architectures", classes);

  const Value& sizes = nested.is(Kind::Dict) ? nested : config;
  for (const auto& [theirs, ours] : kSizes) {
    if (const Value& size = member(sizes, theirs); size.is(Kind::Int)) out.set(architecture + std::string(ours), size);
  }
  if (const Value& rope = member(member(sizes, "rope_parameters"), "rope_dim"); rope.is(Kind::Int)) {
    out.set(architecture + ".rope.dimension_count", rope);
  }
}

/// In order of id. Empty unless `vocabulary` maps tokens to the ids from 0 on, which is all that MEGA's keys can say.
std::vector<Value> list_tokens(const Value& vocabulary) {
  if (!vocabulary.is(Kind::Dict)) return {};
  std::vector<Value> tokens(vocabulary.children.size() / 2);
  for (size_t at = 0; at < vocabulary.children.size(); at += 2) {
    const uint64_t id = vocabulary.children[at + 1].as_uint().value_or(tokens.size());
    if (id >= tokens.size() || tokens[id].is(Kind::Text)) return {};
    tokens[id] = vocabulary.children[at];
  }
  return tokens;
}

/// Newer files have a merge as a pair, and older ones as its halves with a space between.
Value list_merges(const Value& merges) {
  Value list = Value::of(Kind::List);
  list.children.reserve(merges.children.size());
  for (const Value& merge : merges.children) {
    list.children.push_back(Value::from_text(
        merge.children.size() == 2 ? merge.children[0].text + " " + merge.children[1].text : merge.text));
  }
  return list;
}

Value id_of(const Value& tokenizer, const std::string& token) {
  if (token.empty()) return Value::from_int(-1);
  if (const Value& id = member(member(member(tokenizer, "model"), "vocab"), token); id.is(Kind::Int)) return id;
  for (const Value& added : member(tokenizer, "added_tokens").children) {
    if (member(added, "content").text == token && member(added, "id").is(Kind::Int)) return member(added, "id");
  }
  return Value::from_int(-1);
}

bool is_byte_level(const Value& step) {
  return member(step, "type").text == "ByteLevel" ||
         std::ranges::any_of(member(step, "pretokenizers").children, is_byte_level);
}

void describe_tokenizer(const Value& tokenizer, const Value& config, Value& out) {
  const Value& model = member(tokenizer, "model");
  std::vector<Value> tokens = list_tokens(member(model, "vocab"));
  if (tokens.empty()) return;
  // Old files, such as GPT-2's, do not name their type.
  std::string type = member(model, "type").text;
  if (type.empty() && model.find("merges")) type = "bpe";
  for (char& letter : type) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  out.set("tokenizer.model", Value::from_text(type));
  out.set("tokenizer.token_type", Value::of(Kind::List, std::vector(tokens.size(), Value::from_int(0))));
  out.set("tokenizer.tokens", Value::of(Kind::List, std::move(tokens)));
  out.set("tokenizer.merges", list_merges(member(model, "merges")));
  if (is_byte_level(member(tokenizer, "pre_tokenizer")))
    out.set("tokenizer.pre_tokenizer", Value::from_text("bytelevel"));
  for (const auto& [theirs, ours] : kSpecialTokens) {
    const Value& given = member(config, theirs);
    const std::string& token = given.is(Kind::Dict) ? member(given, "content").text : given.text;
    out.set(ours, Value::from_text(token));
    out.set(std::string(ours) + "_id", id_of(tokenizer, token));
  }
  for (const std::string flag : {"add_bos_token", "add_eos_token"}) {
    out.set("tokenizer." + flag, Value::from_bool(member(config, flag).integer != 0));
  }
}

}  // namespace

Value model_metadata(const std::string& folder) {
  std::error_code error;
  const fs::path path = fs::canonical(folder, error);
  Value out = Value::of(Kind::Dict);
  if (error) return out;
  if (const Value config = read_object(path / "config.json"); config.is(Kind::Dict))
    describe_model(config, path.filename(), out);
  if (const Value tokenizer = read_object(path / "tokenizer.json"); tokenizer.is(Kind::Dict)) {
    describe_tokenizer(tokenizer, read_object(path / "tokenizer_config.json"), out);
  }
  return out;
}

}  // namespace tensorspan::mega
