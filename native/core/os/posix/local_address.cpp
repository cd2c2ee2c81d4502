// An address is a path in a folder that only its user can enter. Beside each socket is a lock file, which holds the
// name's label. A name is in use while a process has that file locked, so the files of a killed process hold nothing,
// and the next process to look at the folder removes them.
#include "core/os/local_address.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "core/base/error.h"
#include "core/os/folder.h"
#include "core/os/unforked_descriptor.h"

namespace tensorspan::os {
namespace {

constexpr std::string_view kLockEnding = ".lock";
/// The folder's lock keeps a look at a name's lock from being taken for the name's use.
constexpr std::chrono::seconds kLongestWaitForFolder{5};

/// Two processes must agree on the folder, so TMPDIR has no say in it.
std::string socket_folder() { return "/tmp/tensorspan-" + std::to_string(geteuid()) + "/"; }

bool is_socket_folder_private() {
  std::string path = socket_folder();
  path.pop_back();
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

void remove_socket_and_lock(const std::string& address) {
  remove_file(address);
  remove_file(address + std::string(kLockEnding));
}

/// Removes the files of the names that are not in use, and returns the labels of the rest. Needs the folder's lock.
std::vector<std::string> sweep_socket_folder() {
  std::vector<std::string> labels;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(socket_folder(), ignored)) {
    const std::string path = entry.path().string();
    const Descriptor lock(path.ends_with(kLockEnding) ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
    if (!lock) continue;
    char label[LocalName::kLongestLabel];
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
      remove_socket_and_lock(path.substr(0, path.size() - kLockEnding.size()));
    } else if (const ssize_t size = read(lock.get(), label, sizeof label); size > 0) {
      labels.emplace_back(label, static_cast<size_t>(size));
    }
  }
  return labels;
}

class LockedAddress final : public AddressReservation {
 public:
  LockedAddress(std::string address, Descriptor lock) : address_(std::move(address)), lock_(std::move(lock)) {}
  ~LockedAddress() override {
    if (lock_.is_in_forked_child()) return;
    const FolderLock folder(socket_folder(), kLongestWaitForFolder);
    remove_socket_and_lock(address_);
  }

 private:
  std::string address_;
  UnforkedDescriptor lock_;
};

}  // namespace

std::string address_of(const LocalName& name) { return socket_folder() + name.digest; }

std::unique_ptr<AddressReservation> reserve_address(const LocalName& name) {
  if (mkdir(socket_folder().c_str(), S_IRWXU) != 0 && errno != EEXIST) fail_system("create " + socket_folder());
  if (!is_socket_folder_private()) {
    fail(Code::System, "Cannot listen in ", socket_folder(), ": it is another user's, or open to others. Remove it.");
  }
  const FolderLock folder(socket_folder(), kLongestWaitForFolder);
  sweep_socket_folder();
  const std::string address = address_of(name);
  const std::string path = address + std::string(kLockEnding);
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!lock) fail_system("create " + path);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return nullptr;
  if (write(lock.get(), name.label.data(), name.label.size()) < 0) fail_system("write " + path);
  remove_file(address);
  return std::make_unique<LockedAddress>(address, std::move(lock));
}

std::vector<std::string> listed_labels() {
  if (!is_socket_folder_private()) return {};
  const FolderLock folder(socket_folder(), kLongestWaitForFolder);
  return sweep_socket_folder();
}

}  // namespace tensorspan::os
