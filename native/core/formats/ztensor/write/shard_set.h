#pragma once

#include <deque>

#include "core/file/file_output.h"
#include "core/formats/ztensor/cbor.h"
#include "core/formats/ztensor/write/blob_file.h"

namespace tensorspan::ztensor {

/// The data shards of one save. Their names are new, so those of the root that is being replaced stay whole. Destroying
/// it removes the old shards if the new root has been committed, and otherwise its own.
class ShardSet {
 public:
  /// A root that is no file has no shards, and replaces none.
  ShardSet(const Output& root, uint64_t alignment, Algorithm of_parts, bool sync);
  ShardSet(const ShardSet&) = delete;
  ~ShardSet();

  bool is_empty() const { return shards_.empty(); }
  /// The last shard, of which there must be one.
  BlobFile& file() { return *file_; }
  const std::string& name() const { return shards_.back().name; }

  /// Ends the last shard, and starts another.
  void start();
  /// Ends the last shard, and gives each its path.
  void finish();
  void write_table(cbor::Writer& writer) const;

 private:
  struct Shard {
    std::string name;
    uint64_t size = 0;
    Checksum digest;
    std::unique_ptr<FileOutput> output;
  };

  void end_last();

  std::string root_;
  uint64_t alignment_;
  Algorithm of_parts_;
  bool sync_;
  std::string tag_;
  std::deque<Shard> shards_;
  std::optional<BlobFile> file_;
  std::vector<std::string> replaced_;
  size_t placed_ = 0;
};

}  // namespace tensorspan::ztensor
