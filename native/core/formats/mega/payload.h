#pragma once

#include "core/file/output.h"
#include "core/formats/mega/record.h"

namespace tensorspan::mega {

/// The largest chunk that is written. One in flight takes up to three times its size.
inline constexpr uint64_t kMaxChunkSize = uint64_t{16} << 20;

/// Appends tensors' bytes to a file, encoded as their records say, in bounded memory.
class PayloadWriter {
 public:
  /// `start` is the position that offsets count from.
  PayloadWriter(Output& output, uint64_t start) : output_(output), start_(start) {}

  /// Fills in the offsets, stored sizes and digests of `record`, whose chunks all have one size but the last.
  void write(const Tensor& tensor, Record& record, int level, Task& task);

 private:
  /// A range on its way to the file. The buffers are kept for the next.
  struct Slot {
    Range* range = nullptr;
    std::span<const std::byte> bytes;
    std::vector<std::byte> gathered, shuffled, compressed;

    void encode(uint32_t shuffle_width, int level);
  };

  void write_raw(const Tensor& tensor, Range& range, Task& task);
  void write_encoded(const Tensor& tensor, std::span<Range> ranges, uint32_t shuffle_width, int level, Task& task);

  Output& output_;
  uint64_t start_;
  std::vector<Slot> slots_;
  /// The largest range that the slots' buffers may have grown to.
  uint64_t slot_size_ = 0;
};

}  // namespace tensorspan::mega
