#include "core/checkpoint/convert/module_versions.h"

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/value/origin.h"

namespace tensorspan {
namespace {

/// The new paths of modules, by their old ones.
using NewPaths = std::unordered_map<std::string_view, std::string_view>;

const Value* versions_of(const Value& dict) {
  if (!dict.is(Value::Kind::Dict) || origin::name_of(dict) != origin::kOrderedDict) return nullptr;
  const Value* versions = origin::state_of(dict).find("_metadata");
  return versions != nullptr && versions->is(Value::Kind::Dict) ? versions : nullptr;
}

/// Removes the last part from a dotted path, and returns it.
std::string_view take_last_part(std::string_view& path) {
  const size_t start = path.rfind('.') + 1;
  const std::string_view part = path.substr(start);
  path = path.substr(0, start - (start > 0));
  return part;
}

/// A module that `paths` lacks, such as one with no tensor, goes where its parent does, which comes before it.
std::shared_ptr<const Value> origin_with_paths(const Value& dict, NewPaths paths) {
  Value made = *dict.origin;
  Value& state = made.children[record::kState];
  Value versions = *state.take("_metadata");
  std::vector<Value> old = std::exchange(versions.children, {});
  std::unordered_map<std::string, size_t> places;
  for (size_t at = 0; at < old.size(); at += 2) {
    const std::string_view path = old[at].text;
    std::string_view parent = path;
    const std::string_view name = take_last_part(parent);
    const bool follows = !paths.contains(path);
    const auto known = paths.find(follows ? parent : path);
    if (known == paths.end()) continue;
    std::string moved(known->second);
    if (follows) moved.append(moved.empty() ? "" : ".").append(name);
    const auto [place, is_new] = places.try_emplace(std::move(moved), versions.children.size() + 1);
    paths.emplace(path, place->first);
    if (is_new) versions.append(place->first, {});
    if (is_new || !follows) versions.children[place->second] = std::move(old[at + 1]);
  }
  state.append("_metadata", std::move(versions));
  return std::make_shared<const Value>(std::move(made));
}

struct Home {
  const Value* dict;
  std::string_view key;
};
using Homes = std::unordered_map<int64_t, Home>;

void find_homes(const Value& value, Homes& homes) {
  for (const Value& child : value.children) find_homes(child, homes);
  const size_t count = versions_of(value) ? value.children.size() : 0;
  for (size_t at = 0; at < count; at += 2) {
    const Value& child = value.children[at + 1];
    if (child.is(Value::Kind::Item)) homes.emplace(child.integer, Home{&value, value.children[at].text});
  }
}

/// A dict takes the versions of the first state dict that it has tensors from. Each is taken once, since a small file
/// could otherwise ask for any amount of memory.
void follow(Value& value, const Homes& homes, std::unordered_set<const Value*>& taken) {
  for (Value& child : value.children) follow(child, homes, taken);
  if (!value.is(Value::Kind::Dict) || (value.origin && origin::name_of(value) != origin::kOrderedDict)) return;
  const Value* source = nullptr;
  bool has_changed = !versions_of(value);
  NewPaths paths;
  for (size_t at = 0; at < value.children.size(); at += 2) {
    const Value& child = value.children[at + 1];
    const auto home = child.is(Value::Kind::Item) ? homes.find(child.integer) : homes.end();
    if (home == homes.end() || (source != nullptr && source != home->second.dict)) continue;
    source = home->second.dict;
    std::string_view from = home->second.key, to = value.children[at].text;
    has_changed |= from != to;
    take_last_part(from);
    take_last_part(to);
    for (size_t depth = 0; depth < kMaxValueDepth && paths.try_emplace(from, to).second; ++depth) {
      if (from.empty() || to.empty() || take_last_part(from) != take_last_part(to)) break;
    }
  }
  if (source == nullptr || !has_changed || !taken.insert(source).second) return;
  value.origin = origin_with_paths(*source, std::move(paths));
}

}  // namespace

std::shared_ptr<const Value> origin_under(const Value& dict, const std::string& path) {
  return versions_of(dict) ? origin_with_paths(dict, {{path, ""}}) : nullptr;
}

void follow_renamed_modules(const Value& before, Value& renamed) {
  Homes homes;
  find_homes(before, homes);
  std::unordered_set<const Value*> taken;
  if (!homes.empty()) follow(renamed, homes, taken);
}

}  // namespace tensorspan
