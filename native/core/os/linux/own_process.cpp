#include "core/os/own_process.h"

#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "core/os/thread.h"

namespace tensorspan::os {
namespace {

constexpr const char* kOwnThreadName = "tensorspan";

}  // namespace

void mark_own_thread() { pthread_setname_np(pthread_self(), kOwnThreadName); }

std::vector<ListedThread> foreign_threads() {
  std::vector<ListedThread> threads;
  std::error_code no_list;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", no_list)) {
    ListedThread thread{std::stoll(entry.path().filename()), {}};
    std::ifstream name(entry.path() / "comm");
    // A thread that has just ended has no name to read.
    if (!std::getline(name, thread.name) || thread.name == kOwnThreadName) continue;
    if (thread.id != syscall(SYS_gettid)) threads.push_back(std::move(thread));
  }
  return threads;
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* library, size_t, void* list) {
    if (*library->dlpi_name != '\0') static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

std::string path_to_reopen(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

}  // namespace tensorspan::os
