#include "core/file/temporaries.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <map>
#include <mutex>
#include <thread>

#include "core/base/error.h"
#include "core/codec/checksum.h"
#include "core/file/path.h"
#include "core/memory/segment.h"
#include "core/os/identity.h"

namespace tensorspan {
namespace {

/// Leaves room for the rest of a temporary name within NAME_MAX.
constexpr size_t kNameKept = 200;
constexpr int kMostClaimAttempts = 100;
constexpr int kMarkerFlags = O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW;

struct ClaimedFolders {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<Temporaries>> by_folder;
};

/// The marker's whole name, and the end of each temporary file's.
const std::string& marker_name() {
  static const std::string name = [] {
    char host[256]{};
    gethostname(host, sizeof host - 1);
    const std::string owner = std::to_string(geteuid()) + "@" + host;
    return ".tensorspan-" + checksum_of(Algorithm::Crc32, std::as_bytes(std::span(owner))).hex() + ".tmp";
  }();
  return name;
}

/// Whether the folder still has this marker. Whoever removes one holds its lock alone.
bool is_current(const Descriptor& marker, const std::string& folder, struct stat& status) {
  struct stat named{};
  return fstat(marker.get(), &status) == 0 && stat((folder + marker_name()).c_str(), &named) == 0 &&
         named.st_ino == status.st_ino;
}

/// If nobody else has the marker locked, removes it. Each claim has added a byte to it, so with more than `own_claims`
/// bytes there may be temporary files to remove first.
void retire_marker(const Descriptor& marker, const std::string& folder, off_t own_claims) {
  struct stat status{};
  if (flock(marker.get(), LOCK_EX | LOCK_NB) == 0 && is_current(marker, folder, status)) {
    try {
      for (const std::string& file : status.st_size != own_claims ? list_folder(folder) : std::vector<std::string>()) {
        if (file.ends_with(marker_name()) && file != marker_name()) unlink((folder + file).c_str());
      }
    } catch (const Error&) {
      // A folder may take files and yet not be listed.
    }
    unlink((folder + marker_name()).c_str());
  }
  // Closing would not be enough, since a forked child may have the descriptor too.
  flock(marker.get(), LOCK_UN);
}

}  // namespace

std::shared_ptr<Temporaries> Temporaries::claim(const std::string& folder) {
  auto& claims = process_local<ClaimedFolders>();
  const std::lock_guard lock(claims.mutex);
  if (auto known = claims.by_folder[folder].lock()) return known;
  std::erase_if(claims.by_folder, [](const auto& entry) { return entry.second.expired(); });
  auto fresh = std::make_shared<Temporaries>(folder);
  claims.by_folder[folder] = fresh;
  return fresh;
}

void Temporaries::sweep(const std::string& folder) {
  const Descriptor marker(open((folder + marker_name()).c_str(), kMarkerFlags));
  if (marker) retire_marker(marker, folder, -1);
}

Temporaries::Temporaries(std::string folder) : folder_(std::move(folder)) {
  const std::string path = folder_ + marker_name();
  // The holder of the lock may have been stopped, so the wait has an end.
  for (int attempt = 0; attempt < kMostClaimAttempts; ++attempt) {
    Descriptor marker(open(path.c_str(), kMarkerFlags | O_CREAT, 0600));
    if (!marker) return;
    if (flock(marker.get(), LOCK_SH | LOCK_NB) != 0) {
      // On a file system without locks, a marker would stay for ever.
      if (errno != EWOULDBLOCK) {
        unlink(path.c_str());
        return;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    } else if (struct stat status{}; is_current(marker, folder_, status)) {
      [[maybe_unused]] const ssize_t written = write(marker.get(), "+", 1);
      marker_ = std::move(marker);
      return;
    }
  }
}

Temporaries::~Temporaries() {
  if (marker_ && !fork_detector_.inherited()) retire_marker(marker_, folder_, 1);
}

std::string Temporaries::new_path(std::string_view name) const {
  // Without a claim, the file must not look like one that a sweep may take.
  const std::string ending = marker_ ? marker_name() : ".tmp";
  return folder_ + "." + std::string(name.substr(0, kNameKept)) + "." + std::to_string(os::random_id()) + ending;
}

}  // namespace tensorspan
