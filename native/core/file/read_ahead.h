#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "core/file/supplier.h"
#include "core/memory/storage.h"

namespace tensorspan {

/// Fetches a list of ranges ahead of whoever reads them, in bounded memory. Neighbouring ranges share a request, and a
/// long one is cut into several. They may be read in any order and more than once, but are then fetched again.
/// Thread-safe.
class ReadAhead {
 public:
  struct Range {
    uint64_t file;
    uint64_t offset;
    uint64_t size;
  };

  /// Nothing is fetched before the first read.
  ReadAhead(std::shared_ptr<Supplier> supplier, std::span<const Range> ranges);

  /// Fills the start of `out`, and gives the number of bytes. With 0, the caller must fetch them itself.
  size_t read_some(uint64_t file, uint64_t offset, std::span<std::byte> out);

  /// The size of the requests that `total` bytes are cut into, so that they keep all connections busy.
  static uint64_t request_size(uint64_t total);

 private:
  struct Bytes {
    StoragePtr memory;
    std::unique_ptr<Supplier::Transfer> transfer;
  };
  struct Chunk : Range {
    /// Null until the chunk is requested, and again once it is dropped.
    std::shared_ptr<Bytes> bytes = {};
    bool has_been_read = false;
  };
  /// Positions in `chunks_`, the oldest first, and their total size.
  struct Queue {
    std::deque<size_t> positions;
    uint64_t size = 0;
  };

  void add(Range range, uint64_t most);
  void request(size_t position);
  void request_after(size_t position);
  void mark_read(size_t position);
  /// Drops the oldest chunks while the queue has over `most` bytes.
  void push(Queue& queue, size_t position, uint64_t most);

  std::shared_ptr<Supplier> supplier_;
  std::vector<Chunk> chunks_;
  /// The position of each chunk, by its file and its end. Chunks do not overlap.
  std::map<std::pair<uint64_t, uint64_t>, size_t> by_end_;
  std::mutex mutex_;
  /// The position after that of the chunk whose reading began last.
  size_t next_ = 0;
  Queue unread_;
  Queue read_;
};

}  // namespace tensorspan
