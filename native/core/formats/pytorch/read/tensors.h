#pragma once

#include "core/formats/pytorch/read/storages.h"

/// Makes entries for the tensors of a pickle. The functions here throw message fragments.
namespace tensorspan::pytorch {

struct Found {
  /// The entry has no name yet, and each of its parts that has elements is a view.
  Entry entry;
  /// The identity is equal for the same view of the same storage, and empty for a tensor that is tied to no other.
  std::string identity;
};

struct Call {
  std::string_view callee;
  std::span<const Pickle::Ref> args;
};
inline Call call_at(const Pickle& pickle, Pickle::Ref ref) { return {pickle.callee_of(ref), pickle.args_of(ref)}; }

/// Finds a dense or sparse tensor. Any other call, and a tensor that no `Item` can hold, give nothing.
std::optional<Found> find_tensor(const Pickle& pickle, const Storages& storages, Call call);

/// Finds a bare storage, as a tensor of one dim. Any other node gives nothing.
std::optional<Found> find_storage(const Storages& storages, Pickle::Ref ref);

/// A part that views `range` from `offset` elements on. Throws unless it stays inside.
StoredPart view_of(const StorageRef& range, DType dtype, Dims shape, Dims strides, int64_t offset);

Entry dense_entry(StoredPart part, std::string_view device);

/// Gives nothing unless the node is a tuple, a list or a `torch.Size` of integers, and short enough for a shape.
std::optional<Dims> dims_of(const Pickle& pickle, Pickle::Ref ref);

/// Once all entries are known, gives each storage its unit. A tensor that is all of a storage and its only view becomes
/// an ordinary part.
void settle_storages(std::span<Entry> entries);

}  // namespace tensorspan::pytorch
