#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// The items of a checkpoint that is being saved, whose data need not all be in memory at once.
class ItemSource {
 public:
  using Sink = std::function<void(const Item&)>;
  virtual ~ItemSource() = default;

  virtual size_t count() const = 0;
  virtual Description description(size_t position) const = 0;
  virtual uint64_t byte_length(size_t position) const = 0;
  /// The first position that holds the same tensor.
  virtual size_t original(size_t position) const = 0;
  /// Throws what can be known to be wrong without reading.
  virtual void check(size_t position) const = 0;
  /// Passes the items to `sink`, in this order.
  virtual void read(std::span<const size_t> positions, const Sink& sink) = 0;
};

/// Saves `root`, whose items are positions in `source`, by the rules of docs/formats.md.
void save_items(const std::string& path, Value root, ItemSource& source, const WriteOptions& options, Task& task);

uint64_t byte_length_of(const Item& item);

/// Throws a message fragment unless the format can store such an item under that name.
void check_storable(const FormatWriter& writer, const std::string& name, const Description& item,
                    const Encoding& encoding);

}  // namespace tensorspan
