#pragma once

#include "core/checkpoint/chunks.h"

namespace tensorspan::pytorch::distributed {

/// A range of a data file.
struct Place {
  /// The name stays inside the checkpoint's folder.
  std::string file;
  uint64_t offset = 0;
  uint64_t size = 0;
  bool is_zstd = false;
};

/// One key of the flattened state dict: a tensor, or any other value.
struct Leaf {
  /// The name is valid UTF-8.
  std::string name;
  /// The keys of dicts, which are text, and the positions in lists that lead to the leaf. There is at least one.
  std::vector<Value> path;
  bool is_tensor = false;
  /// PyTorch's name for the dtype, without "torch.".
  std::string dtype;
  Dims shape;
  /// The boxes of a tensor's chunks that have elements.
  std::vector<Box> boxes;
  /// Where each box's chunk lies, or the one place of any other value. One that the metadata lacks is absent.
  std::vector<std::optional<Place>> places;
};

struct Metadata {
  /// Empty where the file does not say.
  std::string version;
  /// The leaves have distinct names.
  std::vector<Leaf> leaves;
};

/// Reads a ".metadata" file, which is a pickle, with nothing run. Throws as `File::refuse` does.
Metadata read_metadata(const File& file);

}  // namespace tensorspan::pytorch::distributed
