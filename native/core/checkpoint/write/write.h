#pragma once

#include "core/checkpoint/format.h"
#include "core/checkpoint/text_arrays.h"
#include "core/checkpoint/write/options.h"

/// The two ways to write a checkpoint. Each leaves the old file, or the old set of shards, whole unless it succeeds.
namespace tensorspan {

/// Saves `root`, whose items are positions in `items`. Items that are the same view of the same memory are ties.
void save_checkpoint(const FormatTable& formats, const std::string& path, Value root,
                     std::span<const CompactItem> items, const WriteOptions& options, Task& task,
                     OuterLists outer_lists = OuterLists::AreLists);
/// Does the same for one file, in the format that the options name, and leaves committing it to the caller.
void save_checkpoint(const FormatTable& formats, Output& output, Value root, std::span<const CompactItem> items,
                     const WriteOptions& options, Task& task, OuterLists outer_lists = OuterLists::AreLists);

/// Writes a flat checkpoint an item at a time, on one thread, and keeps none of the items. Destroying an unfinished
/// writer aborts the save.
class Writer {
 public:
  Writer(const FormatTable& formats, const std::string& path, const WriteOptions& options);
  ~Writer();

  /// After a refusal of the name, the item or the encoding, the writer can go on. Any other failure ends it.
  void add(const std::string& name, const Item& item, const std::optional<Encoding>& encoding, Task& task);
  void finish(Task& task);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorspan
