#include "core/checkpoint/convert/root.h"

#include <algorithm>
#include <unordered_set>

#include "core/checkpoint/module_state.h"
#include "core/checkpoint/rules.h"
#include "core/checkpoint/structure.h"
#include "core/value/record.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

bool has_tensor(const Value& value) { return value.is(Kind::Item) || std::ranges::any_of(value.children, has_tensor); }

/// Whether `path` goes on after `start` and a dot.
bool continues(std::string_view path, std::string_view start) {
  return path.size() > start.size() && path.starts_with(start) && path[start.size()] == '.';
}

/// A value under a key, an index or an attribute's name.
struct Member {
  std::string key;
  const Value* value;
};

void add_members(const Value& container, std::vector<Member>& members) {
  const size_t step = container.is(Kind::Dict) ? 2 : 1;
  for (size_t at = 0; at < container.children.size(); at += step) {
    const Value& child = container.children[at + step - 1];
    if (has_tensor(child)) members.push_back({step_to(container, at), &child});
  }
}

/// The members that hold tensors, as Python code would name them.
std::vector<Member> members_of(const Value& value) {
  std::vector<Member> members;
  if (!value.is(Kind::Record)) {
    add_members(value, members);
    return members;
  }
  const Value& state = value.children[record::kState];
  const std::vector<const Value*> tables = member_tables(value);
  for (const Value* table : tables) add_members(*table, members);
  if (state.is(Kind::Dict)) add_members(state, members);
  if (!tables.empty()) {
    std::erase_if(members, [](const Member& member) {
      return member.key == "_parameters" || member.key == "_buffers" || member.key == "_modules";
    });
  }
  add_members(value.children[record::kEntries], members);
  add_members(value.children[record::kItems], members);
  return members;
}

class PathFinder {
 public:
  /// Each match has what its key has after the path, which is nothing for a value that the whole path leads to.
  std::vector<Member> matches;

  void search(const Value& value, std::string_view rest) {
    std::vector<Member> members = members_of(value);
    const size_t before = matches.size();
    search_in(members, rest);
    if (matches.size() == before && value.is(Kind::Record)) {
      // The names that `open` lists go through a record's fields.
      std::vector<Member> fields;
      add_members(value, fields);
      search_in(fields, rest);
    }
    if (rest.size() < unmatched_ && !members.empty()) {
      unmatched_ = rest.size();
      nearest_ = std::move(members);
    }
  }

  /// A sentence that names what the deepest value on the way holds.
  std::string offer(std::string_view path) const {
    constexpr size_t kShown = 8;
    const std::string start(path.substr(0, path.size() - std::min(unmatched_, path.size())));
    std::vector<std::string> paths;
    for (const Member& member : nearest_) {
      std::string found = quote(start + member.key.substr(0, member.key.find('.')));
      if (std::ranges::count(paths, found) == 0) paths.push_back(std::move(found));
      if (paths.size() > kShown) break;
    }
    std::string list;
    for (size_t at = 0; at < paths.size(); ++at) list += (at > 0 ? ", " : "") + (at < kShown ? paths[at] : "...");
    return list.empty() ? "" : " It has tensors under " + list + ".";
  }

 private:
  void search_in(const std::vector<Member>& members, std::string_view rest) {
    for (const auto& [key, value] : members) {
      if (key == rest) matches.push_back({"", value});
      if (continues(key, rest)) matches.push_back({key.substr(rest.size() + 1), value});
      if (continues(rest, key)) search(*value, rest.substr(key.size() + 1));
    }
  }

  size_t unmatched_ = SIZE_MAX;
  std::vector<Member> nearest_;
};

/// Copies `value`, with each module's `state_dict()` in its place.
Value with_state_dicts(const Value& value, std::vector<size_t>& detached) {
  if (is_module(value)) {
    Value state = state_dict_of(value);
    for_each_position(state, [&](int64_t position) { detached.push_back(static_cast<size_t>(position)); });
    return state;
  }
  if (value.children.empty()) return value;
  Value copy = Value::of(value.kind);
  copy.integer = value.integer;
  copy.text = value.text;
  copy.children.reserve(value.children.size());
  for (const Value& child : value.children) copy.children.push_back(with_state_dicts(child, detached));
  return copy;
}

/// A dict of another class, such as a library's own kind of state dict, stands for its entries.
Value without_dict_class(Value value) {
  const bool is_dict = value.is(Kind::Record) && has_tensor(value.children[record::kEntries]) &&
                       std::ranges::count_if(value.children, has_tensor) == 1;
  return is_dict ? std::move(value.children[record::kEntries]) : std::move(value);
}

}  // namespace

Subtree find_subtree(const Value& structure, std::string_view path) {
  if (path.ends_with('.')) path.remove_suffix(1);
  PathFinder finder;
  if (path.empty()) {
    finder.matches.push_back({"", &structure});
  } else {
    finder.search(structure, path);
  }
  if (finder.matches.empty())
    fail(Code::InvalidArgument, "it has no tensor under the root ", quote(path), ".", finder.offer(path));

  Subtree subtree{Value::of(Kind::Dict), {}};
  std::unordered_set<std::string> keys;
  const auto add = [&](std::string key, Value value) {
    if (!keys.insert(key).second)
      fail(Code::InvalidArgument, "the root ", quote(path), " leads to two values named ", quote(key), ".");
    subtree.value.append(std::move(key), std::move(value));
  };
  for (const auto& [key, found] : finder.matches) {
    Value value = without_dict_class(with_state_dicts(*found, subtree.detached));
    if (key.empty() && finder.matches.size() == 1) {
      subtree.value = std::move(value);
    } else if (!key.empty()) {
      add(key, std::move(value));
    } else if (value.is(Kind::Dict)) {
      for (size_t at = 0; at < value.children.size(); at += 2)
        add(step_to(value, at), std::move(value.children[at + 1]));
    } else {
      fail(Code::InvalidArgument, "the root ", quote(path), " is both ", describe(value.kind),
           " and the start of other names.");
    }
  }
  if (!has_tensor(subtree.value)) fail(Code::InvalidArgument, "it has no tensor under the root ", quote(path), ".");
  return subtree;
}

}  // namespace tensorspan
