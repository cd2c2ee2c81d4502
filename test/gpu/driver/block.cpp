#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memory.h"

namespace driver {
namespace {

constexpr uint64_t kMagic = 0x7465737420677075;

/// Each side of a legacy export locks a byte of the file. The kernel lets go of it when the process dies.
enum Role { kExporter, kImporter };

void set_lock(int descriptor, Role role, short type) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = role, .l_len = 1};
  fcntl(descriptor, F_OFD_SETLK, &lock);
}

bool locked_by_another(int descriptor, Role role) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = role, .l_len = 1};
  return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

Block::Header* map_header(int descriptor) {
  struct stat status;
  if (fstat(descriptor, &status) != 0 || status.st_size < static_cast<off_t>(kPage)) return nullptr;
  void* header = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  return header == MAP_FAILED ? nullptr : static_cast<Block::Header*>(header);
}

}  // namespace

Block::~Block() {
  if (header && !imported) {
    contexts[header->device].used_bytes -= header->size;
    count("deviceBytes", -static_cast<int64_t>(header->size));
  }
  if (header) munmap(header, kPage);
  if (descriptor >= 0) close(descriptor);
}

std::shared_ptr<Block> Block::create(int device, uint64_t size) {
  uint64_t& used = contexts[device].used_bytes;
  if (size > settings().memory || used > settings().memory - size) throw kOutOfMemory;
  const auto block = std::make_shared<Block>();
  block->descriptor = memfd_create("test-gpu", MFD_CLOEXEC);
  if (ftruncate(block->descriptor, kPage + size) != 0) throw kOutOfMemory;
  Header* header = block->header = map_header(block->descriptor);
  if (!header) throw kOutOfMemory;
  header->magic = kMagic;
  header->id = next_id();
  header->size = size;
  header->device = device;
  used += size;
  count("deviceBytes", size);
  return block;
}

std::shared_ptr<Block> Block::import(int descriptor) {
  const auto block = std::make_shared<Block>();
  block->imported = true;
  block->descriptor = descriptor;
  block->header = map_header(descriptor);
  if (!block->header || block->header->magic != kMagic) throw kInvalidValue;
  if (ordinal_of(block->header->device) < 0) throw kInvalidDevice;
  return block;
}

IpcHandle Block::export_ipc() const {
  set_lock(descriptor, kExporter, F_RDLCK);
  return {kMagic, static_cast<uint64_t>(getpid()), static_cast<uint64_t>(descriptor), header->id, {}};
}

std::shared_ptr<Block> Block::import_ipc(const IpcHandle& handle) {
  if (handle.magic != kMagic) throw kInvalidValue;
  require(handle.pid != static_cast<uint64_t>(getpid()), "the exporter cannot open its own handle", kInvalidContext);
  const std::string path = "/proc/" + std::to_string(handle.pid) + "/fd/" + std::to_string(handle.descriptor);
  // A stale handle's descriptor may by now be any other file.
  char target[64] = {};
  if (readlink(path.c_str(), target, sizeof target - 1) < 0) throw kBadHandle;
  if (!std::string(target).starts_with("/memfd:test-gpu")) throw kBadHandle;
  const auto block = import(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (block->header->id != handle.id || !block->exporter_holds()) throw kBadHandle;
  set_lock(block->descriptor, kImporter, F_RDLCK);
  return block;
}

void Block::withdraw() const {
  if (locked_by_another(descriptor, kImporter)) report("another process still has this open");
  set_lock(descriptor, kExporter, F_UNLCK);
}

bool Block::exporter_holds() const { return locked_by_another(descriptor, kExporter); }

}  // namespace driver
