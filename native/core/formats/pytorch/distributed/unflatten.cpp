#include "core/formats/pytorch/distributed/unflatten.h"

#include <map>

namespace tensorspan::pytorch::distributed {
namespace {

using Kind = Value::Kind;

/// Lists may skip this many positions in all, where they held empty dicts, which are not saved.
constexpr uint64_t kMostSkipped = uint64_t{1} << 18;

/// What has been put in one dict or list.
struct Branch {
  /// Each child's position among the value's children, by its key or its position as text, and its own branch. A
  /// leaf's branch is null.
  std::map<std::string, std::pair<size_t, std::unique_ptr<Branch>>> children;
};

}  // namespace

Value unflatten(std::span<const Leaf> leaves, std::vector<Value> values) {
  Value root = Value::of(Kind::Dict);
  Branch trunk;
  uint64_t positions = 0;
  uint64_t steps = 0;
  for (const Leaf& leaf : leaves) steps += leaf.path.size();
  for (size_t at = 0; at < leaves.size(); ++at) {
    const std::vector<Value>& path = leaves[at].path;
    Value* value = &root;
    Branch* branch = &trunk;
    for (const Value& step : path) {
      const bool is_last = &step == &path.back();
      const bool is_key = step.is(Kind::Text);
      if (branch != nullptr && value->is(Kind::Null)) value->kind = is_key ? Kind::Dict : Kind::List;
      const auto refuse = [&] { fail(Code::Format, "the path of ", quote(leaves[at].name), " clashes with another."); };
      if (branch == nullptr || value->is(Kind::Dict) != is_key) refuse();
      const auto [child, is_new] = branch->children.try_emplace(is_key ? step.text : std::to_string(step.integer));
      auto& [position, below] = child->second;
      if (!is_new && is_last) refuse();
      if (is_new) {
        if (is_key) value->append(step.text, {});
        position = is_key ? value->children.size() - 1 : static_cast<size_t>(step.integer);
        if (position >= value->children.size()) {
          if ((positions += position + 1 - value->children.size()) > steps + kMostSkipped) {
            fail(Code::Format, "its lists skip over ", kMostSkipped, " positions, which is the limit.");
          }
          value->children.resize(position + 1);
        }
        if (!is_last) below = std::make_unique<Branch>();
      }
      value = &value->children[position];
      branch = below.get();
    }
    *value = std::move(values[at]);
  }
  return root;
}

}  // namespace tensorspan::pytorch::distributed
