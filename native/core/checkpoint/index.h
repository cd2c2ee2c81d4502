#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "core/base/task.h"
#include "core/codec/checksum.h"
#include "core/file/file.h"
#include "core/item/item.h"
#include "core/os/file_status.h"

// What opening a checkpoint finds. A format's reader makes an `Index`, and the engine does all the rest.
//
// A message fragment is an error's text in lower case, such as "its data ends early.", which a caller completes by
// putting the file and the tensor before it.
namespace tensorspan {

/// A piece is a run of a part's stored bytes that decodes by itself, and so in parallel with the others.
struct Piece {
  uint64_t offset = 0;
  uint64_t stored_size = 0;
  uint64_t size = 0;
  bool is_zstd = false;
  /// The element width that the piece was shuffled by before any compression, or 0.
  uint32_t shuffle = 0;
  /// The checksum covers the piece's stored bytes.
  Checksum checksum;

  /// A deflated piece is the `size` decoded bytes of a deflate stream that follow the first `skipped`.
  struct Deflated {
    uint64_t skipped = 0;
    /// The stream must end where the piece does.
    bool is_last = true;
  };
  std::optional<Deflated> deflated = {};
};

struct Chunks;
struct Format;
struct SharedStorage;

/// Where a part's elements lie in a storage. The format has checked that they are inside the storage, and aligned.
struct StoredView {
  std::shared_ptr<SharedStorage> storage;
  /// The position of the first element, in bytes of the decoded storage.
  uint64_t offset = 0;
  /// The strides count elements, and are not negative.
  Dims strides;
};

/// One array of an entry, and where it lies. It decodes to a tensor of `dtype` and `shape`, which is contiguous unless
/// it is a view.
struct StoredPart {
  std::string role = "data";
  DType dtype = DType::UInt8;
  Dims shape;
  /// The type is a format's own name for what the elements mean, where the dtype table has none. Otherwise it is empty.
  std::string type;

  /// The file is null only in an entry that has a refusal.
  FilePtr file;
  uint64_t offset = 0;
  uint64_t stored_size = 0;
  bool is_big_endian = false;
  /// The encoding is what `info()` shows: "raw", "zstd", "shuffle+zstd" and so on.
  std::string encoding = "raw";
  /// Lists the part's pieces in logical order, which may take reading the file. The caller checks their ranges and
  /// their total size. The function is empty when the stored range is the data itself.
  std::function<std::vector<Piece>(const StoredPart&)> pieces;
  /// The first dim is not stored, and follows from what the one zstd piece decodes to. That piece's `size` is ignored.
  bool has_unknown_length = false;

  /// The checksum covers the stored range, or with `checksum_is_of_decoded` what that decodes to, before any swapping
  /// of bytes.
  Checksum checksum;
  bool checksum_is_of_decoded = false;
  /// `info()` shows this text for a checksum that cannot be verified.
  std::string unknown_checksum;

  /// A part that has a view has no pieces or checksum of its own, and its range and encoding are only for `info()`.
  std::optional<StoredView> view;
  /// A part that is joined from chunks (chunks.h) has no pieces or checksum of its own either. Its file is the one that
  /// lists the chunks, and its stored size is their total.
  std::shared_ptr<const Chunks> chunks;
};

/// Bytes that several parts may view, as the tensors of a PyTorch file do.
struct SharedStorage {
  /// The whole storage is a part of one dim. Its dtype is the unsigned integer as wide as the views' numbers, which
  /// decides how the storage is aligned and swapped.
  StoredPart whole;
  /// The decoded bytes, where they came with the index and have no range in the file.
  std::optional<std::string> bytes;
  /// Once one view has verified the whole storage, the later views skip that. `verify_checkpoint` disregards this flag.
  std::atomic<bool> is_verified{false};
};

/// An entry describes one named item of a checkpoint, and says where its parts lie.
struct Entry : Description {
  /// The name is valid UTF-8.
  std::string name;
  std::vector<StoredPart> parts;
  /// A message fragment that says why the entry is listed but cannot be read. It is empty for a readable entry.
  std::string refusal;
  Code refusal_code = Code::Unsupported;
  /// Rearranges an item whose stored parts are not those of its layout, once they are decoded. May throw a message
  /// fragment.
  std::function<void(Item&)> assemble;
  /// Checks the assembled item against the format's own rules, when a read verifies. Throws a message fragment.
  std::function<void(const Item&)> verify;
  /// If the name is tied to an earlier entry, that entry's position. This entry is then a copy of that one.
  std::optional<size_t> alias_of;
};

/// The key of the metadata that lists `Index::constants`, and the `root` by which a conversion takes them.
inline constexpr std::string_view kConstantsKey = "__constants__";

/// An index is all that opening a checkpoint reads. It does not change afterwards, so threads may share it.
struct Index {
  /// The path is as the user gave it. For a source that has none, it is only a name for messages.
  std::string path;
  /// The user gave a folder of this machine.
  bool is_folder = false;
  /// The file that a path led to, which may only list the files that have the tensors, and how it was when it was
  /// opened. Other sources have neither.
  std::string first_file;
  os::FileStatus first_status{};
  const Format* format = nullptr;
  /// The version is empty for a format that has no versions.
  std::string version;
  /// A dict with text keys. The keys by which a format records structure, checksums and the like are not in it.
  Value metadata = Value::of(Value::Kind::Dict);
  /// The entries have distinct names.
  std::vector<Entry> entries;
  /// The structure is the value that was saved, with a position in `entries` for each item. It is absent when that
  /// value is a flat dict of all the entries.
  std::optional<Value> structure;
  /// The names of the checkpoint's files that no part names, such as those of chunks.
  std::vector<std::string> further_files;
  /// The tensors that a program has besides its weights, or null. Only their entries and structure are filled in.
  std::shared_ptr<const Index> constants;
  /// Checks of whole files, which only a full verification runs.
  std::vector<std::function<void(Task&)>> file_checks;
};

}  // namespace tensorspan
