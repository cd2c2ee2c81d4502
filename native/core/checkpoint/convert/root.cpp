#include "core/checkpoint/convert/root.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/checkpoint/convert/module_versions.h"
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

void add_members(const Value& container, const SharedValues& shared, std::vector<Member>& members) {
  const size_t step = container.is(Kind::Dict) ? 2 : 1;
  for (size_t at = 0; at < container.children.size(); at += step) {
    const Value& child = shared.resolve(container.children[at + step - 1]);
    // A module's tensors may all lie in a submodule that the pickle has first.
    if (has_tensor(child) || is_module(child) || (step == 2 && container.children[at].text == "_modules"))
      members.push_back({step_to(container, at), &child});
  }
}

/// The members that hold tensors, as Python code would name them.
std::vector<Member> members_of(const Value& value, const SharedValues& shared) {
  std::vector<Member> members;
  if (!value.is(Kind::Record)) {
    add_members(value, shared, members);
    return members;
  }
  const Value& state = value.children[record::kState];
  if (state.is(Kind::Dict)) add_members(state, shared, members);
  if (is_module(value)) {
    for (const Member& attribute : std::exchange(members, {})) {
      const bool is_table =
          attribute.key == "_parameters" || attribute.key == "_buffers" || attribute.key == "_modules";
      is_table ? add_members(*attribute.value, shared, members) : members.push_back(attribute);
    }
  }
  add_members(value.children[record::kEntries], shared, members);
  add_members(value.children[record::kItems], shared, members);
  return members;
}

class PathFinder {
 public:
  explicit PathFinder(const SharedValues& shared_values) : shared(shared_values) {}

  const SharedValues& shared;
  /// Each match has what its key has after the path, which is nothing for a value that the whole path leads to.
  std::vector<Member> matches;
  /// Where the path ends within the keys of a state dict, the origin of what is left of that.
  std::shared_ptr<const Value> origin;

  void search(const Value& value, std::string_view rest) {
    std::vector<Member> members = members_of(value, shared);
    const size_t before = matches.size();
    search_in(members, rest);
    if (matches.size() > before && !origin) origin = origin_under(value, std::string(rest));
    if (matches.size() == before && value.is(Kind::Record)) {
      // The names that `open` lists go through a record's fields.
      std::vector<Member> fields;
      add_members(value, shared, fields);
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

void put_state_dicts(Value& value, const SharedValues& shared, std::vector<size_t>& detached) {
  if (!is_module(value)) {
    for (Value& child : value.children) put_state_dicts(child, shared, detached);
    return;
  }
  value = state_dict_of(value, shared);
  for_each_position(value, [&](int64_t position) { detached.push_back(static_cast<size_t>(position)); });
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
  const SharedValues shared(structure);
  PathFinder finder(shared);
  if (path.empty()) {
    finder.matches.push_back({"", &structure});
  } else {
    finder.search(structure, path);
  }
  if (finder.matches.empty())
    fail(Code::InvalidArgument, "it has no tensor under the root ", quote(path), ".", finder.offer(path));

  Subtree subtree{Value::of(Kind::Dict), {}};
  subtree.value.origin = finder.origin;
  std::unordered_set<std::string> keys;
  const auto add = [&](std::string key, Value value) {
    if (!keys.insert(key).second)
      fail(Code::InvalidArgument, "the root ", quote(path), " leads to two values named ", quote(key), ".");
    subtree.value.append(std::move(key), std::move(value));
  };
  for (const auto& [key, found] : finder.matches) {
    Value value = *found;
    put_state_dicts(value, shared, subtree.detached);
    value = without_dict_class(std::move(value));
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
  settle_references(subtree.value, shared);
  return subtree;
}

}  // namespace tensorspan
