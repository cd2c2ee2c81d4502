#include "core/file/temporaries.h"

#include <chrono>
#include <map>
#include <mutex>
#include <thread>

#include "core/base/error.h"
#include "core/codec/checksum.h"
#include "core/file/path.h"
#include "core/os/file_status.h"
#include "core/os/folder.h"
#include "core/os/identity.h"

namespace tensorspan {
namespace {

/// Leaves room for the rest of a temporary name within NAME_MAX.
constexpr size_t kNameKept = 200;
constexpr int kMostLockAttempts = 100;

struct FoldersInUse {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<Temporaries>> by_folder;
};

/// The marker's whole name, and the end of each temporary file's.
const std::string& marker_name() {
  static const std::string name = [] {
    const std::string owner = os::user_at_host();
    return ".tensorspan-" + checksum_of(Algorithm::Crc32, std::as_bytes(std::span(owner))).hex() + ".tmp";
  }();
  return name;
}

/// The marker's size, or nothing if the folder no longer has this marker. Whoever removes one holds its lock alone.
std::optional<uint64_t> size_if_current(const os::LockFile& marker, const std::string& folder) {
  const auto opened = os::status_of(marker.fd());
  const auto named = os::status_of(folder + marker_name());
  if (!opened || !named || named->identity.number != opened->identity.number) return std::nullopt;
  return opened->size;
}

void remove_temporary_files(const std::string& folder) {
  try {
    for (const std::string& file : list_folder(folder)) {
      if (file.ends_with(marker_name()) && file != marker_name()) os::remove_file(folder + file);
    }
  } catch (const Error&) {
    // A folder may take files and yet not be listed.
  }
}

/// Removes the marker if nobody else has it locked. `has_joined` says that the caller is one of its users.
void retire_marker(const os::LockFile& marker, const std::string& folder, bool has_joined) {
  if (marker.try_lock_exclusive() == os::LockFile::Outcome::Locked) {
    if (const std::optional<uint64_t> users = size_if_current(marker, folder)) {
      // Each user has added a byte to the marker, and any user but the caller may have been killed.
      if (!has_joined || *users != 1) remove_temporary_files(folder);
      os::remove_file(folder + marker_name());
    }
  }
  marker.unlock();
}

}  // namespace

std::shared_ptr<Temporaries> Temporaries::in_folder(const std::string& folder) {
  auto& folders = process_local<FoldersInUse>();
  const std::lock_guard lock(folders.mutex);
  if (auto known = folders.by_folder[folder].lock()) return known;
  std::erase_if(folders.by_folder, [](const auto& entry) { return entry.second.expired(); });
  auto fresh = std::make_shared<Temporaries>(folder);
  folders.by_folder[folder] = fresh;
  return fresh;
}

void Temporaries::remove_abandoned(const std::string& folder) {
  if (const auto marker = os::LockFile::open(folder + marker_name())) retire_marker(marker, folder, false);
}

Temporaries::Temporaries(std::string folder) : folder_(std::move(folder)) {
  const std::string path = folder_ + marker_name();
  // The holder of the lock may have been stopped, so the wait has an end.
  for (int attempt = 0; attempt < kMostLockAttempts; ++attempt) {
    auto marker = os::LockFile::open_or_create(path);
    if (!marker) return;
    const os::LockFile::Outcome outcome = marker.try_lock_shared();
    if (outcome == os::LockFile::Outcome::Unsupported) {
      // On a file system without locks, a marker would stay for ever.
      os::remove_file(path);
      return;
    }
    if (outcome == os::LockFile::Outcome::Busy) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    } else if (size_if_current(marker, folder_)) {
      marker.append_byte();
      marker_ = std::move(marker);
      return;
    }
  }
}

Temporaries::~Temporaries() {
  if (marker_ && !fork_detector_.inherited()) retire_marker(marker_, folder_, true);
}

std::string Temporaries::new_path(std::string_view name) const {
  // Without a marker, the file must not look like one that `remove_abandoned` may take.
  const std::string ending = marker_ ? marker_name() : ".tmp";
  return folder_ + "." + std::string(name.substr(0, kNameKept)) + "." + std::to_string(os::random_id()) + ending;
}

}  // namespace tensorspan
