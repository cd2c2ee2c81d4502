#pragma once

#include "core/checkpoint/text_arrays.h"

namespace tensorspan {

/// Gives the bytes that `save_checkpoint` would put in a file, from front to back, in bounded memory and with no disk.
/// The format's writer runs on a thread of its own, which waits between reads, so a slow reader holds no other thread.
/// A stream is for one thread at a time. Destroying it ends the save.
class SaveStream {
 public:
  /// Rehearses the save, and so throws whatever the save would refuse. `name` stands for the path in messages. Without
  /// the option `format`, the name's extension tells the format, or else it is the usual one. `items` outlive this.
  SaveStream(const FormatTable& formats, const std::string& name, Value root, std::span<const CompactItem> items,
             WriteOptions options, Task& task, OuterLists outer_lists = OuterLists::AreLists);
  ~SaveStream();

  /// The size of the whole file.
  uint64_t size() const;
  /// Fills `out` with the next bytes, of which there must be that many, and counts them in `task`. The read that takes
  /// the last byte returns only once the save has succeeded. Any failure ends the stream.
  void read(std::span<std::byte> out, Task& task);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorspan
