#pragma once

#include <unordered_map>

#include "core/checkpoint/index.h"
#include "core/formats/pytorch/pickle.h"

namespace tensorspan::pytorch {

/// What a persistent id stands for: a whole storage or, in very old files, a range of one.
struct StorageRef {
  std::shared_ptr<SharedStorage> storage;
  DType dtype = DType::UInt8;
  /// The range counts bytes.
  int64_t start = 0;
  int64_t size = 0;
  std::string_view device;
};

/// The storages that a pickle refers to. The container then says where each lies.
class Storages {
 public:
  struct Named {
    std::string_view key;
    /// The storage's `whole` has the shape of its bytes, and the container fills in where they lie.
    std::shared_ptr<SharedStorage> storage;
    uint64_t size = 0;
    uint64_t item_size = 0;
  };

  /// `pickle` outlives this. Throws `Code::Format`, with a message fragment.
  explicit Storages(const Pickle& pickle);

  /// The storages are in the order of their first mention.
  const std::vector<Named>& all() const { return named_; }
  /// The storage that has `key`, or null.
  const Named* find(std::string_view key) const;
  const StorageRef* find(Pickle::Ref ref) const;

 private:
  void add(const Pickle& pickle, Pickle::Ref ref, std::span<const Pickle::Ref> id);

  std::vector<Named> named_;
  std::unordered_map<std::string_view, size_t> positions_;
  std::unordered_map<Pickle::Ref, StorageRef> refs_;
};

/// The legacy container saves a module's class as a persistent id, with its source. Gives that class, or else `ref`.
Pickle::Ref without_source(const Pickle& pickle, Pickle::Ref ref);

}  // namespace tensorspan::pytorch
