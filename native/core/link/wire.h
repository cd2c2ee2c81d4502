#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "core/base/protocol.h"

/// The binary records of protocol/README.md.
namespace tensorspan::wire {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t kMaxFrame = protocol::kMaxFrameBytes;
/// The most bytes of a control message with its length, or of a report.
inline constexpr size_t kMaxControlMessage = size_t{1} << 16;

struct FrameHeader {
  uint32_t body_offset;
  uint32_t tensor_count;
};

enum class Source : uint8_t {
  Lent = 0,
  /// A block that the receiver lent to the sender.
  Returned = 1,
  /// A range of a file, which the receiver maps copy-on-write.
  File = 2,
  /// As `Lent` and `Returned`, for device memory. A `DeviceTrailer` follows the strides.
  DeviceLent = 3,
  DeviceReturned = 4,
  /// As `Lent`, for a block that the receiver maps copy-on-write.
  Snapshot = 5,
};

/// The `extra` of an announcement.
enum Origin : uint64_t {
  kForwarded = 0,
  kMadeBySender = 1,
  kFile = 2,
  kDeviceSegment = 3,
  /// All the device memory of one process, which legacy IPC reaches. The descriptor hangs up when that process ends.
  kExporter = 4,
};

/// Followed by `rank` dims and `rank` strides, each an i64.
struct TensorRecord {
  uint64_t segment;
  uint64_t block_offset;
  uint64_t block_size;
  int64_t offset;
  uint8_t dtype;
  uint8_t rank;
  Source source;
  uint8_t reserved;
  /// For a file or a snapshot: the records of one frame that have the same number view the same memory.
  uint32_t alias;
};

struct DeviceTrailer {
  uint8_t uuid[16];
  /// The rest is for a block of an exporter: the allocation that holds it, at the exporter's own address.
  uint64_t allocation_base;
  uint64_t allocation_size;
  uint8_t ipc_handle[64];
};

enum class NoticeKind : uint64_t {
  /// `amount` is the size, and `extra` an `Origin`. Carries a descriptor.
  Announce = 1,
  Retire = 2,
  /// `amount` counts the holds given up, and `extra` the returned records that were sent under them.
  Release = 3,
  /// The sender is ending its frames, and still holds this block. From here on only `Drop` frees it.
  Keep = 4,
  /// The sender reads no more frames, and holds only what it has said it keeps.
  EndOfFrames = 5,
  Drop = 6,
  /// The sender has lent the device block on to the process whose id is `amount`, which may outlive it.
  PassedOn = 7,
  /// The sender has shut down. Its process stays only while the receiver holds device memory that would end with
  /// that process.
  Linger = 8,
  /// As `Release`, when a process that got the block from the sender has ended and left a claim on it.
  ReleaseClaimed = 9,
};

struct Notice {
  NoticeKind kind;
  uint64_t segment;
  uint64_t block_offset;
  uint64_t amount;
  uint64_t extra;
};

static_assert(sizeof(FrameHeader) == 8 && sizeof(TensorRecord) == 40 && sizeof(Notice) == 40 &&
              sizeof(DeviceTrailer) == 96);

}  // namespace tensorspan::wire
