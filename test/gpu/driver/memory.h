#pragma once

#include <atomic>
#include <map>

#include "driver.h"

namespace driver {

constexpr uint64_t kGranularity = 2 << 20;
/// A multiple of every page size.
constexpr uint64_t kPage = 64 << 10;
/// Device bytes are stored exclusive-ored with this, so that memory nobody wrote reads as this byte, at no cost.
constexpr uint8_t kPoison = 0xcd;

// block.cpp

struct IpcHandle {
  uint64_t magic, pid, descriptor, id, unused[4];
};
static_assert(sizeof(IpcHandle) == 64);

/// Physical memory: a memfd with a header, which the kernel keeps until its last descriptor and mapping are gone.
struct Block {
  struct Header {
    uint64_t magic, id, size;
    int device;
    bool shareable;
    /// For an interprocess event.
    std::atomic<uint64_t> recorded, completed;
  };

  Header* header = nullptr;
  int descriptor = -1;
  bool imported = false;

  Block() = default;
  Block(const Block&) = delete;
  ~Block();

  static std::shared_ptr<Block> create(int device, uint64_t size);
  /// Takes over `descriptor`.
  static std::shared_ptr<Block> import(int descriptor);

  IpcHandle export_ipc() const;
  static std::shared_ptr<Block> import_ipc(const IpcHandle& handle);
  /// Ends a legacy export, and reports importers that remain.
  void withdraw() const;
  bool exporter_holds() const;
};

// addresses.cpp

enum class Kind { Allocated, Ipc, Vmm };
enum Access { kNone = 0, kRead = 1, kReadWrite = 3 };

struct Mapping {
  Range range;
  Kind kind = Kind::Allocated;
  std::shared_ptr<Block> block;
  std::array<int, kMaxDevices> access{};
  uint64_t id = 0;
  /// For `Kind::Ipc`.
  uint64_t exporter = 0;
  int opens = 1;
};
extern std::map<Address, Mapping>& mappings;

/// Freed addresses recur at once, as real ones do.
Address reserve(uint64_t size, uint64_t alignment);
void unreserve(Address start);
Mapping& map(Range range, Kind kind, std::shared_ptr<Block> block);
void unmap(Address start);
Mapping* mapping_at(Address address);
/// Checks that `device` may use the range so, and returns where its bytes really are.
uint8_t* device_bytes(Range range, int device, Access access);
bool is_device_address(Address address);

// host.cpp

bool is_pinned(Address address);
bool is_mapped(Range range);
/// Checks the host's end of a copy.
void check_host(Range range, Access access);

}  // namespace driver
