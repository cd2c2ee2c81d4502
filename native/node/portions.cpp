#include "node/portions.h"

#include <utility>

#include "core/base/protocol.h"
#include "core/value/wire.h"

namespace tensorspan {
namespace {

/// About this many values decode in a fraction of a millisecond.
constexpr size_t kValuesInPortion = 2048;
constexpr size_t kTextBytesPerValue = 256;

/// Counts the values in `value`, and stops once they are too many for a portion.
size_t weight_of(const Value& value) {
  size_t weight = 1 + value.text.size() / kTextBytesPerValue;
  for (const Value& child : value.children) {
    if (weight > kValuesInPortion) break;
    weight += child.children.empty() && child.text.empty() ? 1 : weight_of(child);
  }
  return weight;
}

bool needs_portions(const Value& value, size_t weight) { return weight > kValuesInPortion && !value.children.empty(); }

uint8_t container_tag(Value::Kind kind) {
  using protocol::Tag;
  switch (kind) {
    case Value::Kind::Tuple:
      return Tag::kTuple;
    case Value::Kind::Set:
      return Tag::kSet;
    case Value::Kind::Dict:
      return Tag::kDict;
    case Value::Kind::Record:
      return Tag::kObject;
    default:
      return Tag::kList;
  }
}

}  // namespace

Portions::Portions(Value value) {
  if (!needs_portions(value, weight_of(value))) {
    wire_ = to_wire(value);
    return;
  }
  if (value.identity != 0 || value.origin) {
    const bool is_shared = value.identity != 0;
    tag_ = is_shared ? protocol::Tag::kShared : protocol::Tag::kOrigin;
    std::vector head{is_shared ? Value::from_uint(std::exchange(value.identity, 0))
                               : Value::from_bytes(to_wire(*std::exchange(value.origin, nullptr)))};
    add_list(head);
    portions_.emplace_back(std::move(value));
    return;
  }
  std::vector<Value>& children = value.children;
  if (value.is(Value::Kind::Record)) {
    children.insert(children.begin(), {Value::from_text(value.text), Value::from_bool(value.integer != 0)});
  }
  *this = Portions(value.kind, children.size(), [&](size_t at) { return std::move(children[at]); });
}

Portions::Portions(Value::Kind kind, size_t count, const std::function<Value(size_t)>& child_at)
    : tag_(container_tag(kind)) {
  std::vector<Value> small;
  size_t filled = 0;
  for (size_t at = 0; at < count; ++at) {
    Value child = child_at(at);
    const size_t weight = weight_of(child);
    if (needs_portions(child, weight)) {
      add_list(small);
      portions_.emplace_back(std::move(child));
    } else {
      filled = small.empty() ? weight : filled + weight;
      small.push_back(std::move(child));
      if (filled >= kValuesInPortion) add_list(small);
    }
  }
  add_list(small);
}

/// Empties `children`, and keeps its room.
void Portions::add_list(std::vector<Value>& children) {
  if (children.empty()) return;
  Value list = Value::of(Value::Kind::List, std::move(children));
  Portions portion;
  portion.wire_ = to_wire(list);
  portions_.push_back(std::move(portion));
  children = std::move(list.children);
  children.clear();
}

napi_value Portions::deliver(Napi::Env env) const {
  if (!wire_.empty()) return Napi::Buffer<char>::Copy(env, wire_.data(), wire_.size());
  auto portions = Napi::Array::New(env, portions_.size());
  for (uint32_t at = 0; at < portions_.size(); ++at) portions.Set(at, portions_[at].deliver(env));
  auto container = Napi::Object::New(env);
  container.Set("tag", static_cast<double>(tag_));
  container.Set("portions", portions);
  return container;
}

}  // namespace tensorspan
