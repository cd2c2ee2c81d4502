#pragma once

#include "core/formats/pytorch/storages.h"

/// Entries for the tensors of a pickle. What these throw is a message fragment.
namespace tensorspan::pytorch {

struct Found {
  /// Has no name yet, and each of its parts that has elements is a view.
  Entry entry;
  /// Equal for the same view of the same storage. Empty for one that is tied to no other.
  std::string identity;
};

struct Call {
  std::string_view callee;
  std::span<const Pickle::Ref> args;
};
inline Call call_at(const Pickle& pickle, Pickle::Ref ref) { return {pickle.callee_of(ref), pickle.args_of(ref)}; }

/// A dense or sparse tensor. Nothing for any other call, or for a tensor that no `Item` can hold.
std::optional<Found> find_tensor(const Pickle& pickle, const Storages& storages, Call call);

/// A bare storage, as a tensor of one dim. Nothing for any other node.
std::optional<Found> find_storage(const Storages& storages, Pickle::Ref ref);

/// A part that views `range` from `offset` elements on. Throws unless it stays inside.
StoredPart view_of(const StorageRef& range, DType dtype, Dims shape, Dims strides, int64_t offset);

Entry dense_entry(StoredPart part, std::string_view device);

/// Nothing unless it is a tuple, a list or a `torch.Size` of integers, and short enough for a shape.
std::optional<Dims> dims_of(const Pickle& pickle, Pickle::Ref ref);

/// Once all entries are known, gives each storage its unit. A tensor that is all of a storage and its only view becomes
/// an ordinary part.
void settle_storages(std::span<Entry> entries);

}  // namespace tensorspan::pytorch
