#include "core/checkpoint/rules.h"

#include <algorithm>
#include <bit>

#include "core/checkpoint/nesting.h"
#include "core/checkpoint/origin_table.h"
#include "core/checkpoint/structure.h"
#include "core/value/json.h"
#include "core/value/origin.h"
#include "core/value/wire.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

constexpr size_t kNone = SIZE_MAX;
/// Each tied name copies its tensor's description, so a small file could ask for any amount of memory.
constexpr size_t kMaxTiedBytes = size_t{256} << 20;

/// Puts the key before the message fragment that `work` throws.
template <typename Work>
auto on_key(std::string_view key, std::string_view verdict, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.code(), "its metadata ", quote(key), " ", verdict, ": ", error.what());
  }
}

bool is_same_view(const Item::Part& a, const Item::Part& b) {
  const Tensor& x = a.tensor;
  const Tensor& y = b.tensor;
  if (x.address() != y.address() || x.dtype() != y.dtype() || x.shape() != y.shape()) return false;
  // Libraries disagree about the stride of a dim of 1, which leads nowhere.
  for (size_t dim = 0; dim < x.rank(); ++dim) {
    if (x.shape()[dim] > 1 && x.strides()[dim] != y.strides()[dim]) return false;
  }
  return a.role == b.role && a.type == b.type;
}

bool are_tied(const CompactItem& first, const CompactItem& second) {
  if (first.first_part()->address() != second.first_part()->address()) return false;
  const Item a = first.expand();
  const Item b = second.expand();
  return std::ranges::equal(a.parts, b.parts, is_same_view) && a.layout == b.layout && a.dtype == b.dtype &&
         a.shape == b.shape && a.device == b.device && to_wire(a.attributes) == to_wire(b.attributes);
}

uint64_t hash_of(const Tensor& view) {
  uint64_t hash = 0;
  const auto mix = [&](auto word) { hash = std::rotl((hash ^ static_cast<uint64_t>(word)) * 0x9e3779b97f4a7c15, 32); };
  mix(view.address());
  for (size_t dim = 0; dim < view.rank(); ++dim) {
    mix(view.shape()[dim]);
    if (view.shape()[dim] > 1) mix(view.strides()[dim]);
  }
  return hash;
}

const std::string& text_of(const Value& value) {
  if (!value.is(Kind::Text)) fail(Code::Format, "it is ", describe(value.kind), ", not text.");
  return value.text;
}

void decode_metadata(Value& metadata) {
  const std::optional<Value> list = metadata.take(kJsonKeysKey);
  if (!list) return;
  std::unordered_set<std::string> keys;
  on_key(kJsonKeysKey, "is damaged", [&] {
    const Value parsed = parse_json(text_of(*list));
    if (!parsed.is(Kind::List)) fail(Code::Format, "it has ", describe(parsed.kind), ", not a list.");
    for (const Value& key : parsed.children) keys.insert(text_of(key));
  });
  for (size_t at = 0; at < metadata.children.size(); at += 2) {
    const std::string& key = metadata.children[at].text;
    Value& value = metadata.children[at + 1];
    if (!keys.contains(key)) continue;
    on_key(key, "is damaged", [&] {
      value = from_nesting_json(text_of(value), {});
      if (!origin::is_self_contained(value)) fail(Code::Format, "it has a shared value.");
    });
  }
}

/// Another tool may add tensors to a file and keep its metadata. Loading must not leave those out.
void add_unmentioned(Value& root, std::span<const Entry> entries) {
  std::vector<bool> is_mentioned(entries.size());
  for_each_position(root, [&](int64_t position) { is_mentioned[static_cast<size_t>(position)] = true; });
  std::optional<std::unordered_set<std::string>> keys;
  for (size_t position = 0; position < entries.size(); ++position) {
    const Entry& entry = entries[position];
    if (is_mentioned[position]) continue;
    if (!keys) keys = keys_of(root);
    if (!root.is(Kind::Dict) || keys->contains(entry.name)) {
      fail(Code::Format, "it has no place for the tensor ", quote(entry.name), ".");
    }
    root.append(entry.name, Value::from_item(entry.alias_of.value_or(position)));
  }
}

size_t memory_of(const Value& value) {
  size_t size = sizeof value + value.text.size();
  for (const Value& child : value.children) size += memory_of(child);
  return size;
}

size_t memory_of(const Entry& entry) {
  size_t size = memory_of(entry.attributes) + entry.name.size() + entry.layout.size() + entry.dtype.size() +
                entry.device.size() + entry.refusal.size();
  for (const StoredPart& part : entry.parts) {
    size += sizeof part + part.role.size() + part.type.size() + part.encoding.size() + part.unknown_checksum.size();
  }
  return size;
}

/// A flat dict has a structure only to record its ties and origins. This makes an entry of each tied name instead, so
/// that it can be listed and read by name too.
void list_ties(Index& index) {
  const std::vector<Value>& pairs = index.structure->children;
  std::vector<size_t> moved_to(index.entries.size(), kNone);
  size_t tied_bytes = 0;
  for (size_t at = 0; at < pairs.size(); at += 2) {
    const auto position = static_cast<size_t>(pairs[at + 1].integer);
    if (!is_utf8(pairs[at].text)) return;
    if (moved_to[position] != kNone) {
      tied_bytes += memory_of(index.entries[position]);
      if (tied_bytes <= kMaxTiedBytes) continue;
      fail(Code::Format, "the descriptions of its tied names take over ", kMaxTiedBytes, " bytes.");
    }
    if (index.entries[position].name != pairs[at].text || index.entries[position].alias_of) return;
    moved_to[position] = at / 2;
  }
  if (std::ranges::find(moved_to, kNone) != moved_to.end()) return;

  std::vector<Entry> entries(pairs.size() / 2);
  for (size_t at = 0; at < entries.size(); ++at) {
    const auto position = static_cast<size_t>(pairs[2 * at + 1].integer);
    if (moved_to[position] == at) {
      entries[at] = std::move(index.entries[position]);
    } else {
      entries[at] = entries[moved_to[position]];
      entries[at].name = pairs[2 * at].text;
      entries[at].alias_of = moved_to[position];
    }
  }
  index.entries = std::move(entries);
  if (!origin::is_in(*index.structure)) return index.structure.reset();
  for_each_position(*index.structure, [&](int64_t& position) {
    position = static_cast<int64_t>(moved_to[static_cast<size_t>(position)]);
  });
}

}  // namespace

std::unordered_set<std::string> keys_of(const Value& dict) {
  std::unordered_set<std::string> keys;
  for (size_t at = 0; at < dict.children.size(); at += 2) {
    if (dict.children[at].is(Kind::Text)) keys.insert(dict.children[at].text);
  }
  return keys;
}

Value encode_metadata(const Value& metadata, const Abilities& abilities) {
  Value encoded = Value::of(Kind::Dict);
  Value json_keys = Value::of(Kind::List);
  for (size_t at = 0; at < metadata.children.size(); at += 2) {
    const Value& key = metadata.children[at];
    const Value& value = metadata.children[at + 1];
    if (!key.is(Kind::Text) || !is_utf8(key.text)) {
      fail(Code::InvalidArgument, "the keys of metadata must be UTF-8 text, but one is ",
           key.is(Kind::Text) ? quote(key.text) : describe(key.kind), ".");
    }
    if (key.text == kNestingKey || key.text == kOriginsKey || key.text == kJsonKeysKey) {
      fail(Code::InvalidArgument, "the metadata key ", quote(key.text), " is reserved.");
    }
    for_each_position(value, [&](int64_t) {
      fail(Code::Unsupported, "its metadata ", quote(key.text), " has a tensor in it. Save that with the others.");
    });
    if (abilities.holds_metadata(value)) {
      encoded.append(key.text, value);
    } else {
      encoded.append(
          key.text, Value::from_text(on_key(key.text, "cannot be stored", [&] { return to_nesting_json(value, {}); })));
      json_keys.children.push_back(key);
    }
  }
  if (!json_keys.children.empty()) encoded.append(std::string(kJsonKeysKey), Value::from_text(to_json(json_keys)));
  return encoded;
}

std::vector<size_t> find_ties(std::span<const CompactItem> items) {
  std::vector<size_t> first(items.size());
  // The table uses open addressing, so that it allocates nothing for each item.
  std::vector<size_t> slots(std::bit_ceil(2 * items.size() + 1), kNone);
  for (size_t position = 0; position < items.size(); ++position) {
    const Tensor* view = items[position].first_part();
    first[position] = position;
    // Empty tensors have no memory to share, whatever their addresses.
    if (view == nullptr || view->size() == 0) continue;
    size_t slot = hash_of(*view) % slots.size();
    while (slots[slot] != kNone && !are_tied(items[slots[slot]], items[position])) slot = (slot + 1) % slots.size();
    if (slots[slot] == kNone) slots[slot] = position;
    first[position] = slots[slot];
  }
  return first;
}

void undo_rules(Index& index) {
  decode_metadata(index.metadata);
  const std::optional<Value> nesting = index.structure ? std::nullopt : index.metadata.take(kNestingKey);
  constexpr std::string_view kMisfit = "does not fit the file";
  if (nesting)
    index.structure = on_key(kNestingKey, kMisfit, [&] { return from_nesting_json(text_of(*nesting), index.entries); });
  // The first shard of a set is flat, and has the origins for the nesting that is in the shard index.
  if (index.structure && !is_flat(*index.structure)) {
    if (const std::optional<Value> table = index.metadata.take(kOriginsKey)) {
      on_key(kOriginsKey, kMisfit, [&] { apply_origin_table(text_of(*table), *index.structure); });
    }
  }
  if (nesting) on_key(kNestingKey, kMisfit, [&] { add_unmentioned(*index.structure, index.entries); });
  if (index.structure && is_flat(*index.structure)) list_ties(index);
}

}  // namespace tensorspan
