#pragma once

#include "core/checkpoint/format.h"

/// Each of these leaves the old file, or the old set of shards, whole unless it succeeds.
namespace tensorspan {

/// Saves `root`, whose items are positions in `items`. Items that are the same view of the same memory are ties.
void save_checkpoint(const std::string& path, Value root, std::span<const CompactItem> items,
                     const WriteOptions& options, Task& task);

/// Writes a flat checkpoint an item at a time, keeping none of them. Destroying it unfinished aborts. For one thread.
class Writer {
 public:
  Writer(const std::string& path, const WriteOptions& options);
  ~Writer();

  /// After a refusal of the name, the item or the encoding, the writer can go on. Any other failure ends it.
  void add(const std::string& name, const Item& item, const std::optional<Encoding>& encoding, Task& task);
  void finish(Task& task);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Reads the options as both languages pass them: a dict whose keys are format, version (text or a number), metadata,
/// compress (a bool or a level), shuffle, chunk_size, checksum (an algorithm's name, or a bool), alignment,
/// max_shard_size (bytes, or text such as "5GB" or "512MiB") and sync. Null stands for the default. Throws
/// `Code::InvalidArgument`.
WriteOptions parse_write_options(const Value& options);
/// The same for the compress, shuffle and chunk_size of one item, over `defaults`.
Encoding parse_encoding(const Value& options, const Encoding& defaults);

}  // namespace tensorspan
