#include "core/value/references.h"

#include <algorithm>
#include <unordered_set>

#include "core/base/error.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

uint32_t identity_of(const Value& reference) { return static_cast<uint32_t>(reference.integer); }

[[noreturn]] void refuse_reference() { fail(Code::Format, "it refers to a shared value that it does not have."); }

/// For each identity, its value until a reference to it has been met.
using Unreferenced = std::unordered_map<uint32_t, Value*>;

void find_unreferenced(Value& value, Unreferenced& found) {
  if (value.is(Kind::Reference)) {
    const auto target = found.find(identity_of(value));
    if (target == found.end()) refuse_reference();
    target->second = nullptr;
  }
  if (value.identity != 0 && !found.emplace(value.identity, &value).second) {
    fail(Code::Format, "two of its shared values have one number.");
  }
  for (Value& child : value.children) find_unreferenced(child, found);
}

void settle(Value& value, const SharedValues& whole, std::unordered_set<uint32_t>& met, size_t depth) {
  if (depth > kMaxValueDepth) fail(Code::Unsupported, "its values would be nested over ", kMaxValueDepth, " deep.");
  if (value.is(Kind::Reference) && !met.contains(identity_of(value))) value = whole.resolve(value);
  if (value.identity != 0 && !met.insert(value.identity).second) value = reference_to(value.identity);
  for (Value& child : value.children) settle(child, whole, met, depth + 1);
}

using Identities = std::unordered_map<uint32_t, uint32_t>;

void renumber(Value& value, Identities& renamed, uint32_t& last) {
  if (value.identity != 0) {
    renamed[value.identity] = ++last;
    value.identity = last;
  }
  if (value.is(Kind::Reference)) {
    if (const auto found = renamed.find(identity_of(value)); found != renamed.end()) value.integer = found->second;
  }
  for (Value& child : value.children) renumber(child, renamed, last);
}

uint32_t highest_identity(const Value& value) {
  uint32_t highest = value.identity;
  for (const Value& child : value.children) highest = std::max(highest, highest_identity(child));
  return highest;
}

size_t origin_bytes(const Value& value);

size_t bytes_of(const Value& value) {
  size_t bytes = sizeof value + value.text.size() + origin_bytes(value);
  for (const Value& child : value.children) bytes += bytes_of(child);
  return bytes;
}

/// Copies share an origin in memory, but not on the wire.
size_t origin_bytes(const Value& value) { return value.origin ? bytes_of(*value.origin) : 0; }

class ReferenceCopier {
 public:
  using Wanted = std::function<bool(const SharedContents&, bool)>;
  enum class Mode : uint8_t { kCount, kCopy };
  ReferenceCopier(const Wanted& is_wanted, uint32_t last, size_t budget, Mode mode)
      : is_wanted_(is_wanted), last_(last), budget_(budget), mode_(mode) {}

  bool has_run_out = false;

  SharedContents visit(Value& value, size_t depth, bool is_in_record) {
    constexpr size_t kCopiesPerValue = 4;
    SharedContents all{sizeof value + value.text.size() + origin_bytes(value), 1, value.is(Kind::Item),
                       value.kind >= Kind::Record};
    budget_ += kCopiesPerValue * all.bytes;
    if (value.is(Kind::Reference)) return copy(value, depth, is_in_record).value_or(all);
    for (Value& child : value.children) {
      const SharedContents part = visit(child, depth + 1, is_in_record || value.is(Kind::Record));
      all = {all.bytes + part.bytes, std::max(all.depth, part.depth + 1), all.has_items || part.has_items,
             all.has_objects || part.has_objects};
    }
    if (value.identity != 0) complete_.emplace(value.identity, std::pair(&value, all));
    return all;
  }

 private:
  std::optional<SharedContents> copy(Value& reference, size_t depth, bool is_in_record) {
    const auto found = complete_.find(identity_of(reference));
    if (found == complete_.end()) return {};
    const auto& [original, contents] = found->second;
    if (depth + contents.depth > kMaxValueDepth || !is_wanted_(contents, is_in_record)) return {};
    if (contents.bytes > budget_) {
      has_run_out = true;
      return {};
    }
    budget_ -= contents.bytes;
    if (mode_ == Mode::kCount) return contents;
    reference = *original;
    for (Value& child : reference.children) share_unwanted(child, is_in_record || reference.is(Kind::Record));
    Identities renamed;
    renumber(reference, renamed, last_);
    return contents;
  }

  /// Within a copy, the shared values that are not themselves to be copied stay shared.
  void share_unwanted(Value& value, bool is_in_record) {
    const auto found = complete_.find(value.identity);
    if (found != complete_.end() && !is_wanted_(found->second.second, is_in_record)) value = reference_to(found->first);
    for (Value& child : value.children) share_unwanted(child, is_in_record || value.is(Kind::Record));
  }

  const Wanted& is_wanted_;
  uint32_t last_;
  size_t budget_;
  Mode mode_;
  std::unordered_map<uint32_t, std::pair<const Value*, SharedContents>> complete_;
};

}  // namespace

SharedValues::SharedValues(const Value& root) { add(root); }

void SharedValues::add(const Value& value) {
  if (value.identity != 0) by_identity_.emplace(value.identity, &value);
  for (const Value& child : value.children) add(child);
}

const Value& SharedValues::resolve(const Value& value) const {
  if (!value.is(Kind::Reference)) return value;
  const auto found = by_identity_.find(identity_of(value));
  if (found == by_identity_.end()) refuse_reference();
  return *found->second;
}

Value reference_to(uint32_t identity) {
  Value reference = Value::of(Kind::Reference);
  reference.integer = identity;
  return reference;
}

void check_references(Value& root) {
  Unreferenced found;
  find_unreferenced(root, found);
  for (const auto& [identity, value] : found) {
    if (value != nullptr) value->identity = 0;
  }
}

void settle_references(Value& part, const SharedValues& whole) {
  std::unordered_set<uint32_t> met;
  settle(part, whole, met, 1);
  check_references(part);
}

void renumber_references(Value& root, uint32_t& last) {
  Identities renamed;
  renumber(root, renamed, last);
}

void copy_references(Value& root, const std::function<bool(const SharedContents&, bool)>& is_wanted) {
  const uint32_t last = highest_identity(root);
  if (last == 0) return;
  // The allowance lets a small tree have all its copies. It would be wasted on one that doubles at each level.
  constexpr size_t kAllowance = size_t{32} << 20;
  ReferenceCopier counter(is_wanted, last, kAllowance, ReferenceCopier::Mode::kCount);
  counter.visit(root, 0, false);
  ReferenceCopier(is_wanted, last, counter.has_run_out ? 0 : kAllowance, ReferenceCopier::Mode::kCopy)
      .visit(root, 0, false);
  check_references(root);
}

}  // namespace tensorspan
