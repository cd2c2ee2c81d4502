#include "core/file/local_file.h"

#include <mutex>

#include "core/file/mapping.h"
#include "core/file/path.h"
#include "core/memory/counters.h"
#include "core/os/file.h"
#include "core/os/fork.h"
#include "core/os/identity.h"
#include "core/value/value.h"

namespace tensorspan {
namespace {

/// How many of a file's latest mappings are tried for a range before a new one is made.
constexpr size_t kMappingsTried = 4;

/// Guards every file's list of mappings. It is held across a fork, so that a child never finds it locked.
std::mutex mappings_mutex;
void lock_mappings() { mappings_mutex.lock(); }
void unlock_mappings() { mappings_mutex.unlock(); }
[[maybe_unused]] const bool has_fork_hooks = (os::on_fork(lock_mappings, unlock_mappings, unlock_mappings), true);

os::FileStatus inspect(int fd, const std::string& path) {
  const std::optional<os::FileStatus> now = os::status_of(fd);
  if (!now) fail_file("inspect", path);
  return *now;
}

}  // namespace

FilePtr File::open(const std::string& path) {
  if (path.find('\0') != std::string::npos) fail(Code::InvalidArgument, "The path ", quote(path), " has a NUL in it.");
  Descriptor descriptor = os::open_for_reading(path);
  if (!descriptor) fail_file("open", path);
  return LocalFile::adopt(std::move(descriptor), path, true);
}

LocalFilePtr LocalFile::adopt(Descriptor descriptor, std::string name, bool is_path) {
  const os::FileStatus opened = inspect(descriptor.get(), name);
  return LocalFilePtr(new LocalFile(std::move(descriptor), std::move(name), is_path, opened));
}

LocalFile::LocalFile(Descriptor descriptor, std::string name, bool is_path, const os::FileStatus& opened)
    : File(std::move(name), opened.size, Access::Local),
      descriptor_(std::move(descriptor)),
      has_path_(is_path),
      opened_(opened),
      id_(os::random_id()) {
  if (opened_.kind != os::FileStatus::Kind::Regular) refuse("it is not a regular file.");
  os::wait_for_tick_after(opened_.modified);
  // A write stamps the file before it changes the bytes, so one that is under way would not be noticed later.
  os::wait_for_writes(fd());
}

LocalFile::~LocalFile() { ++counters().files_closed; }

size_t LocalFile::read_checked(uint64_t offset, std::span<std::byte> out) const {
  const std::optional<size_t> count = os::read_at(fd(), offset, out);
  if (!count) fail_file("read", path());
  check_unchanged();
  return *count;
}

FilePtr LocalFile::open_beside(const std::string& name) const {
  return has_path_ ? open(folder_of(path()) + name) : File::open_beside(name);
}

bool LocalFile::has_been_replaced() const {
  if (!has_path_) return false;
  const std::optional<os::FileStatus> named = os::status_of(path());
  return !named || named->identity != opened_.identity;
}

/// True after a write whose author put the old modification time back, as `cp -p` may. The change time also moves
/// when the file is renamed, linked, replaced, removed or given to another owner or mode, and those leave other signs.
bool LocalFile::has_only_new_change_time(const os::FileStatus& now) const {
  return has_path_ && now.changed != opened_.changed && now.links == opened_.links && now.access == opened_.access &&
         !has_been_replaced();
}

void LocalFile::check_unchanged() const {
  const os::FileStatus now = inspect(fd(), path());
  if (now.size == opened_.size && now.modified == opened_.modified) {
    if (!has_only_new_change_time(now)) return;
    // A rename or a new mode may be half done.
    os::wait_for_writes(fd());
    if (!has_only_new_change_time(inspect(fd(), path()))) return;
  }
  const std::string sizes = now.size == opened_.size
                                ? ""
                                : ", from " + std::to_string(opened_.size) + " bytes to " + std::to_string(now.size);
  refuse("the file changed while it was being read", sizes, ". Open it again once its writer has finished.");
}

void LocalFile::check_unshrunk() const {
  if (inspect(fd(), path()).size < opened_.size) check_unchanged();
}

StoragePtr LocalFile::map(uint64_t offset, uint64_t size, bool for_peers) {
  check_range(offset, size, "a tensor");
  if (size == 0) return allocate(0);
  const auto view = [&](std::shared_ptr<Mapping> mapping) {
    LocalFilePtr kept = for_peers ? std::static_pointer_cast<LocalFile>(shared_from_this()) : nullptr;
    return std::make_shared<MappedRange>(std::move(mapping), std::move(kept), offset, size);
  };
  {
    const std::lock_guard lock(mappings_mutex);
    for (const std::weak_ptr<Mapping>& known : mappings_) {
      if (auto mapping = known.lock(); mapping && mapping->take(offset, size)) return view(std::move(mapping));
    }
    if (auto mapping = Mapping::create(*this); mapping && mapping->take(offset, size)) {
      std::erase_if(mappings_, [](const auto& known) { return known.expired(); });
      // The oldest has most of the tensors, so it is the second that makes room.
      if (mappings_.size() == kMappingsTried) mappings_.erase(mappings_.begin() + 1);
      mappings_.push_back(mapping);
      return view(std::move(mapping));
    }
  }
  return File::map(offset, size, for_peers);
}

}  // namespace tensorspan
