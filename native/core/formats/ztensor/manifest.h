#pragma once

#include <algorithm>

#include "core/formats/ztensor/object.h"

/// In every version the blobs come first, and a CBOR manifest follows them.
namespace tensorspan::ztensor {

inline constexpr size_t kMagicSize = 8;
inline constexpr std::string_view kMagic0 = "ZTEN0001";
/// The magic number of versions 1.0, 1.1 and 1.2. Files of the last two end with it as well.
inline constexpr std::string_view kMagic1 = "ZTEN1000";
inline constexpr std::string_view kMagic2 = "\x89ZT2\r\n\x1a\n";
inline constexpr uint64_t kMaxManifestSize = uint64_t{1} << 30;

// The readers below throw `Code::Format`, with a whole message or only a message fragment.

Index read_version0(const FilePtr& file);
Index read_version1(const FilePtr& file);
Index read_version2(const FilePtr& file);

/// A manifest's bytes.
class Manifest {
 public:
  Manifest(File& file, uint64_t offset, uint64_t size);
  /// Reads the manifest of a file before version 2, whose length lies `trailer` bytes before the file's end.
  static Manifest before_length(File& file, uint64_t trailer);

  uint64_t offset() const { return offset_; }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(storage_->data()), size_}; }

  /// Throws a message fragment unless the entry's blobs lie between the magic and the manifest, as they must before
  /// version 2.
  void check_blobs(const Entry& entry) const;
  /// Refuses a file of several, whose last manifest would be read with the first one's data.
  void check_alone(const File& file, std::span<const Entry> entries) const;

 private:
  uint64_t offset_;
  uint64_t size_;
  StoragePtr storage_;
};

/// Refuses a repeated name, which before version 2 CBOR's own rules do not rule out.
void check_distinct_names(const File& file, std::span<const Entry> entries);

/// The last of several files in a row leaves as many bytes `unused` as come before it, besides its padding. Refuses the
/// file if one starts there.
void refuse_if_last_in_row(const File& file, uint64_t unused);

/// Rearranges the entries into the order of `key(entry)`, moving each once.
template <typename Key>
void sort_entries(std::vector<Entry>& entries, Key&& key) {
  if (std::ranges::is_sorted(entries, {}, key)) return;
  std::vector<std::pair<decltype(key(entries[0])), size_t>> order;
  order.reserve(entries.size());
  for (const Entry& entry : entries) order.emplace_back(key(entry), order.size());
  std::ranges::sort(order);
  std::vector<Entry> sorted;
  sorted.reserve(entries.size());
  for (const auto& place : order) sorted.push_back(std::move(entries[place.second]));
  entries = std::move(sorted);
}

/// A tensor takes at least this many bytes of a manifest, which bounds the room that a claimed count gets.
inline constexpr size_t kSmallestObject = 48;

/// Puts the file and the tensor before the message fragment that `work` throws.
template <typename Work>
void on_object(const File& file, std::string_view name, Work&& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() == Code::OutOfMemory) throw;
    file.refuse_tensor(name, error.what());
  }
}

}  // namespace tensorspan::ztensor
