#include "core/formats/safetensors/ties.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "core/base/error.h"
#include "core/value/json.h"

namespace tensorspan::safetensors {
namespace {

using Kind = Value::Kind;

std::string_view last_component(std::string_view name) { return name.substr(name.rfind('.') + 1); }

/// Ordinary metadata may name a tensor too, so the key has to look like a module's parameter.
bool looks_like_tie(std::string_view key, std::string_view value, const IsStored& is_stored) {
  const bool is_parameter =
      key.ends_with(".weight") || key.ends_with(".bias") || last_component(key) == last_component(value);
  return is_parameter && is_stored(value) && !is_stored(key);
}

std::vector<Tie> read_listed(const Value& listed, const Value& metadata, std::unordered_set<std::string>& pairs,
                             const IsStored& is_stored) {
  if (!listed.is(Kind::Dict)) fail(Code::Format, "it is not a dict.");
  std::unordered_map<std::string_view, const Value*> values;
  for (size_t at = 0; at < metadata.children.size(); at += 2)
    values[metadata.children[at].text] = &metadata.children[at + 1];
  std::vector<Tie> ties;
  for (size_t at = 0; at < listed.children.size(); at += 2) {
    const std::string& dropped = listed.children[at].text;
    const Value& detail = listed.children[at + 1];
    const bool has_name = detail.is(Kind::List) && detail.children.size() == 2 && detail.children[1].is(Kind::Text);
    const auto position = (has_name ? detail.children[0] : detail).as_uint();
    if (!position) fail(Code::Format, quote(dropped), " has no position.");
    const Value* kept = has_name ? &detail.children[1] : values[dropped];
    // Another program may have changed the tensors and carried the metadata over.
    if (!kept || !is_stored(kept->text) || is_stored(dropped)) continue;
    ties.push_back({dropped, kept->text, *position});
    if (!has_name) pairs.insert(dropped);
  }
  std::ranges::stable_sort(ties, {}, &Tie::position);
  return ties;
}

}  // namespace

void record_ties(Value& metadata, std::span<const Tie> ties, size_t stored_count, const IsStored& is_stored) {
  bool can_be_guessed = ties.empty() || ties[0].position == stored_count;
  std::unordered_set<std::string> keys;
  for (size_t at = 0; at < metadata.children.size(); at += 2) {
    if (looks_like_tie(metadata.children[at].text, metadata.children[at + 1].text, is_stored)) can_be_guessed = false;
    if (!ties.empty()) keys.insert(metadata.children[at].text);
  }
  Value listed = Value::of(Kind::Dict);
  for (const Tie& tie : ties) {
    const bool is_taken = keys.contains(tie.dropped) || tie.dropped == kTiesKey;
    if (is_taken || !looks_like_tie(tie.dropped, tie.kept, is_stored)) can_be_guessed = false;
    if (!is_taken) metadata.append(tie.dropped, Value::from_text(tie.kept));
    const Value position = Value::from_uint(tie.position);
    listed.append(tie.dropped, is_taken ? Value::of(Kind::List, {position, Value::from_text(tie.kept)}) : position);
  }
  if (!can_be_guessed) metadata.append(std::string(kTiesKey), Value::from_text(to_json(listed)));
}

std::vector<Tie> take_ties(Value& metadata, const IsStored& is_stored) {
  std::vector<Tie> ties;
  std::unordered_set<std::string> pairs;
  if (const auto listed = metadata.take(kTiesKey)) {
    try {
      ties = read_listed(parse_json(listed->text), metadata, pairs, is_stored);
    } catch (const Error& error) {
      fail(Code::Format, "its metadata ", quote(kTiesKey), " is damaged: ", error.what());
    }
  } else {
    for (size_t at = 0; at < metadata.children.size(); at += 2) {
      const std::string& key = metadata.children[at].text;
      if (!looks_like_tie(key, metadata.children[at + 1].text, is_stored)) continue;
      ties.push_back({key, metadata.children[at + 1].text, std::numeric_limits<uint64_t>::max()});
      pairs.insert(key);
    }
  }
  if (pairs.empty()) return ties;
  Value rest = Value::of(Kind::Dict);
  for (size_t at = 0; at < metadata.children.size(); at += 2) {
    std::string& key = metadata.children[at].text;
    if (!pairs.contains(key)) rest.append(std::move(key), std::move(metadata.children[at + 1]));
  }
  metadata = std::move(rest);
  return ties;
}

void take_index_ties(Value& metadata, std::vector<Entry>& entries) {
  std::unordered_map<std::string, size_t> positions;
  const auto is_stored = [&](std::string_view name) {
    for (size_t at = positions.size(); at < entries.size(); ++at) positions[entries[at].name] = at;
    return positions.contains(std::string(name));
  };
  for (Tie& tie : take_ties(metadata, is_stored)) {
    const size_t kept = positions.at(tie.kept);
    Entry alias = entries[kept];
    alias.name = std::move(tie.dropped);
    alias.alias_of = alias.alias_of.value_or(kept);
    entries.push_back(std::move(alias));
  }
}

}  // namespace tensorspan::safetensors
