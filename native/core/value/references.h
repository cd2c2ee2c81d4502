#pragma once

#include <functional>
#include <unordered_map>

#include "core/value/value.h"

/// A value that occurs at several places, or inside itself, lies in the tree once, at the first of them, and has an
/// `identity` there. Each later place has a `Kind::Reference`. So a walk that ignores references is linear, and meets
/// every item. Keys, members of sets and a record's fields other than its state neither are nor hold references.
namespace tensorspan {

/// Finds what references stand for. The tree must outlive this, and keep its shape.
class SharedValues {
 public:
  explicit SharedValues(const Value& root);

  /// What a reference stands for, and any other value itself. Following references may lead in a circle.
  const Value& resolve(const Value& value) const;

 private:
  void add(const Value& value);

  std::unordered_map<uint32_t, const Value*> by_identity_;
};

Value reference_to(uint32_t identity);

/// Clears each identity that nothing refers to. Throws `Code::Format`, with a message fragment, unless each reference
/// follows the start of the one value with its identity.
void check_references(Value& root);

/// Makes `part` whole again, after it was taken from `whole` or had some of its values moved or removed: the first
/// mention of each shared value becomes that value. Throws `Code::Unsupported`, with a message fragment, for too deep
/// a result.
void settle_references(Value& part, const SharedValues& whole);

/// Gives the shared values of `root` the identities after `last`, which it advances, so that trees can be joined.
void renumber_references(Value& root, uint32_t& last);

/// What a shared value holds, itself included.
struct SharedContents {
  size_t bytes = 0;
  size_t depth = 0;
  bool has_items = false;
  /// It has a record or a reference.
  bool has_objects = false;
};

/// Puts a copy in the place of each reference that is wanted, unless that lies inside what it refers to. Once the
/// copies take some multiple of the tree's memory, the remaining references stay.
void copy_references(Value& root, const std::function<bool(const SharedContents&, bool is_in_record)>& is_wanted);

/// Copies the shared values that hold items, so that each path to an item is in the tree.
inline void copy_shared_items(Value& root) {
  copy_references(root, [](const SharedContents& contents, bool) { return contents.has_items; });
}

/// Copies the plain data that is shared outside any record, so that other readers of a format need no references for
/// it.
inline void copy_shared_data(Value& root) {
  copy_references(
      root, [](const SharedContents& contents, bool is_in_record) { return !is_in_record && !contents.has_objects; });
}

}  // namespace tensorspan
