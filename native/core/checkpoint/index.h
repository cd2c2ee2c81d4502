#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "core/base/task.h"
#include "core/codec/checksum.h"
#include "core/file/file.h"
#include "core/item/item.h"

namespace tensorspan {

/// A run of a part's bytes that decodes by itself, and so in parallel with the others.
struct Piece {
  uint64_t offset = 0;
  uint64_t stored_size = 0;
  uint64_t size = 0;
  bool is_zstd = false;
  /// The width that it was shuffled by before any compression, or 0.
  uint32_t shuffle = 0;
  /// Of the stored bytes.
  Checksum checksum;

  /// Which of a deflate stream's decoded bytes the piece is: `size` of them after `skipped`.
  struct Deflated {
    uint64_t skipped = 0;
    /// The stream must end with them.
    bool is_last = true;
  };
  std::optional<Deflated> deflated = {};
};

struct Format;
struct SharedStorage;

/// Where a part's elements lie in a storage. The format has checked that they are inside it, and aligned.
struct StoredView {
  std::shared_ptr<SharedStorage> storage;
  /// Of the first element, in bytes of the decoded storage.
  uint64_t offset = 0;
  /// In elements, and not negative.
  Dims strides;
};

/// One array of an entry, and where it lies. It decodes to a tensor of `dtype` and `shape`, which is contiguous unless
/// it is a view.
struct StoredPart {
  std::string role = "data";
  DType dtype = DType::UInt8;
  Dims shape;
  /// As `Item::Part::type`.
  std::string type;

  /// Null only in an entry that has a refusal.
  FilePtr file;
  uint64_t offset = 0;
  uint64_t stored_size = 0;
  bool is_big_endian = false;
  /// For `info`: "raw", "zstd", "shuffle+zstd" and so on.
  std::string encoding = "raw";
  /// Empty when the stored range is the data itself. Otherwise the pieces in logical order, which may take reading the
  /// file. Their ranges and their total are checked by the caller.
  std::function<std::vector<Piece>(const StoredPart&)> pieces;
  /// The first dim is not stored, and follows from what the one zstd piece decodes to. That piece's `size` is ignored.
  bool has_unknown_length = false;

  /// Of the stored range, or with `checksum_is_of_decoded` of what it decodes to, before any swapping of bytes.
  Checksum checksum;
  bool checksum_is_of_decoded = false;
  /// For `info`, when there is a checksum that cannot be verified.
  std::string unknown_checksum;

  /// With this, the part has elements but no pieces or checksum, and its range and encoding are only for `info`.
  std::optional<StoredView> view;
};

/// Bytes that several parts may view, as the tensors of a PyTorch file do.
struct SharedStorage {
  /// Has one dim, of unsigned integers as wide as the views' numbers, which decides how it is aligned and swapped.
  StoredPart whole;
  /// The decoded bytes, where they came with the index and have no range in the file.
  std::optional<std::string> bytes;
  /// Spares each further view the checksum of the whole. A full verification disregards it.
  std::atomic<bool> is_verified{false};
};

struct Entry : Description {
  /// Valid UTF-8.
  std::string name;
  std::vector<StoredPart> parts;
  /// Why it is listed but cannot be read, and with which code. The reason is a message fragment.
  std::string refusal;
  Code refusal_code = Code::Unsupported;
  /// Rearranges an item whose stored parts are not those of its layout, once they are decoded. May throw a message
  /// fragment.
  std::function<void(Item&)> assemble;
  /// The format's own rules for the contents, run on the assembled item when verifying. Throws a message fragment.
  std::function<void(const Item&)> verify;
  /// For a name that is tied to an earlier entry, which this one is then a copy of: that entry's position.
  std::optional<size_t> alias_of;
};

/// All that opening a checkpoint reads. It does not change afterwards, so threads may share it.
struct Index {
  /// As the user gave it.
  std::string path;
  const Format* format = nullptr;
  /// Empty for a format without versions.
  std::string version;
  /// A dict with text keys. The keys by which a format records structure, checksums and the like are not in it.
  Value metadata = Value::of(Value::Kind::Dict);
  /// Names are distinct.
  std::vector<Entry> entries;
  /// What was saved, with positions in `entries` for items. Absent when that is a flat dict of all the entries.
  std::optional<Value> structure;
  /// Checks of whole files, which only a full verification runs.
  std::vector<std::function<void(Task&)>> file_checks;
};

}  // namespace tensorspan
