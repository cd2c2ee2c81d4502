#pragma once

#include <bit>
#include <cstdint>

/// The records of a zip archive, as they lie in the file.
namespace tensorspan::zip {

static_assert(std::endian::native == std::endian::little);

inline constexpr uint16_t kStored = 0;
inline constexpr uint16_t kDeflated = 8;
inline constexpr uint16_t kEncryptedFlag = 1;
inline constexpr uint16_t kDescriptorFlag = 1 << 3;
inline constexpr uint16_t kUtf8Flag = 1 << 11;
/// A field that is full stands for one in a zip64 record.
inline constexpr uint16_t kFull16 = UINT16_MAX;
inline constexpr uint32_t kFull32 = UINT32_MAX;
inline constexpr uint16_t kZip64Field = 1;

/// What a member's two headers have in common.
struct [[gnu::packed]] Facts {
  uint16_t needed_version = 20;
  uint16_t flags = 0;
  uint16_t method = kStored;
  /// The time and the date are the start of 1980, the earliest that zip has, so that equal contents give equal files.
  uint16_t time = 0;
  uint16_t date = 1 << 5 | 1;
  uint32_t crc = 0;
  uint32_t stored_size = 0;
  uint32_t size = 0;
  uint16_t name_size = 0;
  uint16_t extra_size = 0;
};

/// A local header is followed by the name, the extra fields and the data.
struct [[gnu::packed]] LocalHeader {
  static constexpr uint32_t kMagic = 0x04034b50;
  uint32_t magic = kMagic;
  Facts facts;
};

/// With `kDescriptorFlag`, this follows a member's data, and has what the local header leaves out. In zip64 the two
/// sizes have 64 bits each.
struct [[gnu::packed]] DataDescriptor {
  static constexpr uint32_t kMagic = 0x08074b50;
  uint32_t magic = kMagic;
  uint32_t crc = 0;
  uint32_t stored_size = 0;
  uint32_t size = 0;
};

/// A central header is followed by the name, the extra fields and a comment.
struct [[gnu::packed]] CentralHeader {
  static constexpr uint32_t kMagic = 0x02014b50;
  uint32_t magic = kMagic;
  /// The archive says that it was made on Unix, by version 4.5.
  uint16_t made_by = 3 << 8 | 45;
  Facts facts;
  uint16_t comment_size = 0;
  uint16_t disk = 0;
  uint16_t internal_attributes = 0;
  /// The attributes give a regular file's mode.
  uint32_t external_attributes = 0100644u << 16;
  uint32_t header_offset = 0;
};

struct [[gnu::packed]] ExtraField {
  uint16_t id = 0;
  uint16_t size = 0;
};

struct [[gnu::packed]] End64 {
  static constexpr uint32_t kMagic = 0x06064b50;
  uint32_t magic = kMagic;
  uint64_t rest_size = 44;
  uint16_t made_by = 45;
  uint16_t needed_version = 45;
  uint32_t disk = 0;
  uint32_t directory_disk = 0;
  uint64_t count_on_disk = 0;
  uint64_t count = 0;
  uint64_t directory_size = 0;
  uint64_t directory_offset = 0;
};

/// The locator lies right before `End`, in an archive that has an `End64`.
struct [[gnu::packed]] Locator {
  static constexpr uint32_t kMagic = 0x07064b50;
  uint32_t magic = kMagic;
  uint32_t disk = 0;
  uint64_t offset = 0;
  uint32_t disk_count = 1;
};

/// The end record is followed by the archive's comment.
struct [[gnu::packed]] End {
  static constexpr uint32_t kMagic = 0x06054b50;
  uint32_t magic = kMagic;
  uint16_t disk = 0;
  uint16_t directory_disk = 0;
  uint16_t count_on_disk = 0;
  uint16_t count = 0;
  uint32_t directory_size = 0;
  uint32_t directory_offset = 0;
  uint16_t comment_size = 0;
};

static_assert(sizeof(LocalHeader) == 30 && sizeof(CentralHeader) == 46);
static_assert(sizeof(End64) == 56 && sizeof(Locator) == 20 && sizeof(End) == 22);

}  // namespace tensorspan::zip
