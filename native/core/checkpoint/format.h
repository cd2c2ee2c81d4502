#pragma once

#include <memory>
#include <optional>

#include "core/checkpoint/index.h"
#include "core/file/output.h"

namespace tensorspan {

/// How one item is stored. A format refuses what it cannot do, by the option's name; it never ignores one.
struct Encoding {
  /// A zstd level. Absent stores the bytes as they are.
  std::optional<int> level;
  bool shuffle = false;
  /// Splits the data into pieces of this many bytes. 0 leaves it to the format.
  uint64_t chunk_size = 0;
};

/// An absent option takes the format's default.
struct WriteOptions {
  /// Empty means by the path's extension.
  std::string format;
  std::string version;
  /// A dict with text keys.
  Value metadata = Value::of(Value::Kind::Dict);
  Encoding encoding;
  std::optional<Algorithm> checksum;
  std::optional<uint64_t> alignment;
  std::optional<uint64_t> max_shard_size;
  bool sync = true;
};

class ItemSource;

/// An item that is going to be added.
struct Planned {
  /// Made on each call, since keeping them all would take more memory than the rest of a save.
  Description description() const;

  const ItemSource* source;
  size_t position;
  std::string name;
  /// Of all its parts, before any compression.
  uint64_t byte_length = 0;
  /// For a name that is tied to an earlier one of the plan.
  std::optional<size_t> alias_of;
};

/// What a file holds besides its items.
struct Contents {
  Value metadata = Value::of(Value::Kind::Dict);
  /// For a format that has `holds_structure`: as `Index::structure`, with positions in `names`.
  std::optional<Value> structure;
  /// Empty without a structure.
  std::vector<std::string> names;

  struct Shard {
    size_t position = 0;
    size_t count = 0;
  };
  /// For a file that an index will list, where the whole set is known beforehand.
  std::optional<Shard> shard;
};

/// Writes one file, in bounded memory. For one thread. Whatever it throws ends the file, except from `check`.
class FormatWriter {
 public:
  virtual ~FormatWriter() = default;

  /// Throws `Code::Unsupported`, with a message fragment, for what `add` could not store. Writes nothing.
  virtual void check(const std::string& name, const Description& item, const Encoding& encoding) const = 0;

  /// Comes first. `plan` is empty when the items are not known yet. Otherwise the writer may reserve its header's room,
  /// and returns the order in which it wants the items added, or nothing for the plan's own.
  virtual std::vector<size_t> begin(const Contents& contents, std::span<const Planned> plan) = 0;

  /// The name is new, and the item has passed `check` and `check_item`. Its parts may be strided. Advances `task` by
  /// the bytes of the parts.
  virtual void add(const std::string& name, const Item& item, const Encoding& encoding, Task& task) = 0;

  /// Gives an item that has been added another name. Only for a writer that has `holds_aliases`.
  virtual void add_alias(const std::string& name, const std::string& original) = 0;

  /// Completes the file, and leaves committing it to the caller.
  virtual void finish(Task& task) = 0;

  /// What the format's version can hold by itself. For the rest, the caller applies the rules of docs/formats.md to
  /// `Contents::metadata` before `begin`, and `open_checkpoint` undoes them.
  struct Abilities {
    bool holds_structure = false;
    bool holds_aliases = false;
    /// Null when it holds text alone.
    bool (*holds_metadata)(const Value&) = nullptr;
  };
  virtual Abilities abilities() const = 0;
};

/// One row of the table of formats. Each has a folder under core/formats.
struct Format {
  std::string_view name;
  /// With the dot.
  std::string_view extension;
  /// `start` is the file's first 64 bytes, or all of a shorter one. It is true for a damaged file of the format too.
  bool (*detect)(std::string_view start, uint64_t file_size);
  /// Fills all but `path` and `format`. Checks every size, offset and count before it allocates or returns.
  Index (*read)(const FilePtr& file);
  /// Throws `Code::InvalidArgument` for options that the format does not have. `output` outlives the writer.
  std::unique_ptr<FormatWriter> (*create)(Output& output, const WriteOptions& options);
};

std::span<const Format> formats();

}  // namespace tensorspan
