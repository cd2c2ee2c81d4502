#pragma once

#include "core/value/references.h"

/// A record's name comes from a file, and a pickle that names a function runs it. A record is harmless if unpickling it
/// makes mere data: its name is on a short list, and its arguments and state have the form that Python pickles them in.
/// Others might call something, make loading fail, or take all the memory.
namespace tensorspan::pytorch {

/// Judges the records of one tree. The verdict on a record leaves out the values that it only holds, such as the
/// attributes of a `Namespace`, each of which has a verdict of its own.
class Harmless {
 public:
  explicit Harmless(const SharedValues& shared) : shared_(shared) {}

  /// False for anything but a record or a reference to one.
  bool operator()(const Value& mention);
  /// Whether `state` is a dict of attributes that replace none of Python's special methods.
  bool has_plain_attributes(const Value& state) const;
  const Value& resolve(const Value& value) const { return shared_.resolve(value); }

 private:
  const SharedValues& shared_;
  /// A record that is being judged counts as harmful, which ends a cycle.
  std::unordered_map<const Value*, bool> verdicts_;
  size_t depth_ = 0;
};

/// Whether Python can hash what a harmless record stands for.
bool is_hashable(const Value& record);

/// Whether setting this attribute of a `torch.Tensor` merely stores a value.
bool is_tensor_attribute(const Value& key);

}  // namespace tensorspan::pytorch
