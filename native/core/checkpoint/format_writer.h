#pragma once

#include <optional>

#include "core/base/task.h"
#include "core/codec/checksum.h"
#include "core/file/output.h"
#include "core/item/item.h"

// What the engine asks of a format's writer, and what it gives to one.
namespace tensorspan {

/// How one item is stored. A format refuses an option that it lacks, by the option's name, and never ignores one.
struct Encoding {
  /// The level of compression. Without a level, the bytes are stored as they are.
  std::optional<int> level;
  bool shuffle = false;
  /// The data is split into pieces of this many bytes. With 0, the format chooses the size.
  uint64_t chunk_size = 0;
};

/// The name of the first option that `encoding` sets, or null. A format that has none of the options refuses that one.
inline const char* first_option(const Encoding& encoding) {
  return encoding.level ? "compress" : encoding.shuffle ? "shuffle" : encoding.chunk_size != 0 ? "chunk size" : nullptr;
}

/// What a pickle has for a Python object that is not known to be harmless.
enum class Objects : uint8_t { Refuse, Keep, Data };

/// The options of a save. An absent option takes the format's default.
struct WriteOptions {
  /// A format's name. When it is empty, the path's extension tells the format.
  std::string format;
  std::string version;
  /// A dict with text keys.
  Value metadata = Value::of(Value::Kind::Dict);
  Encoding encoding;
  std::optional<Algorithm> checksum;
  std::optional<uint64_t> alignment;
  std::optional<uint64_t> max_shard_size;
  bool sync = true;
  Objects objects = Objects::Refuse;
};

/// The items of a checkpoint that is being saved, whose data need not all be in memory at once.
class ItemSource {
 public:
  using Sink = std::function<void(const Item&)>;
  virtual ~ItemSource() = default;

  virtual size_t count() const = 0;
  virtual Description description(size_t position) const = 0;
  virtual uint64_t byte_length(size_t position) const = 0;
  /// The first position that holds the same tensor as `position`.
  virtual size_t original(size_t position) const = 0;
  /// Throws for any fault of the item that can be found without reading its data.
  virtual void check(size_t position) const = 0;
  /// Passes the items at `positions` to `sink`, in that order.
  virtual void read(std::span<const size_t> positions, const Sink& sink) = 0;
};

/// An item that is going to be added to a writer.
struct Planned {
  /// Each call makes the description anew, since keeping them all would take more memory than the rest of a save.
  Description description() const { return source->description(position); }

  const ItemSource* source;
  size_t position;
  std::string name;
  /// The size of all the item's parts, before any compression.
  uint64_t byte_length = 0;
  /// If the name is tied to an earlier one, that name's position in the plan.
  std::optional<size_t> alias_of;
};

/// What a file holds besides its items.
struct Contents {
  Value metadata = Value::of(Value::Kind::Dict);
  /// The structure is like `Index::structure`, with positions in `names`. Only a format that has
  /// `Abilities::holds_structure` is given one.
  std::optional<Value> structure;
  /// The names of the structure's items. There are none without a structure.
  std::vector<std::string> names;

  struct Shard {
    size_t position = 0;
    size_t count = 0;
  };
  /// The file's place among the shards of a set, if the whole set is known beforehand.
  std::optional<Shard> shard;
};

/// Writes one file in bounded memory, on one thread. Any error but one from `check` ends the file.
class FormatWriter {
 public:
  virtual ~FormatWriter() = default;

  /// Throws `Code::Unsupported`, with a message fragment, for an item that `add` could not store. It writes nothing.
  virtual void check(const std::string& name, const Description& item, const Encoding& encoding) const = 0;

  /// Whether the file has each `Value::origin` of its structure. The writer then gets even a flat dict that has one.
  virtual bool holds_origins() const { return false; }

  /// Starts the file, before any `add`. `plan` is empty when the items are not known yet. Otherwise the writer may
  /// reserve its header's room, and returns the order in which it wants the items, or nothing for the plan's order.
  virtual std::vector<size_t> begin(const Contents& contents, std::span<const Planned> plan) = 0;

  /// Stores an item that has passed `check` and `check_item` under a new name, and advances `task` by the bytes of its
  /// parts. The parts may be strided.
  virtual void add(const std::string& name, const Item& item, const Encoding& encoding, Task& task) = 0;

  /// Gives another name to an item that has been added. The engine calls it only where `Abilities::holds_aliases`.
  virtual void add_alias(const std::string& name, const std::string& original) = 0;

  /// Completes the file, and leaves committing it to the caller.
  virtual void finish(Task& task) = 0;
};

/// The writer of a format that has `SplitShards`.
class SplitWriter : public FormatWriter {
 public:
  /// Tells a file its place in the set, before `finish`. `tensor_count` is that of the whole set.
  virtual void set_split(size_t position, size_t count, size_t tensor_count) = 0;
};

}  // namespace tensorspan
