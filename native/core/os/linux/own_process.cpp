#include "core/os/own_process.h"

#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "core/os/library.h"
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

void shed_idle_pages() {
  // Only glibc has this.
  if (void* const trim = find_in_program("malloc_trim")) reinterpret_cast<int (*)(size_t)>(trim)(0);
  std::ifstream mappings("/proc/self/smaps");
  uintptr_t begin = 0;
  uintptr_t end = 0;
  bool is_library = false;
  for (std::string line; std::getline(mappings, line);) {
    uintptr_t first = 0;
    char rights[5] = {};
    size_t written = 0;
    if (std::sscanf(line.c_str(), "%" SCNxPTR "-%" SCNxPTR " %4s", &first, &end, rights) == 3) {
      begin = first;
      is_library = rights[1] != 'w' && rights[3] == 'p' && line.find(".so") != std::string::npos;
    } else if (is_library && std::sscanf(line.c_str(), "Anonymous: %zu", &written) == 1) {
      is_library = written == 0;
    } else if (is_library && std::sscanf(line.c_str(), "Swap: %zu", &written) == 1 && written == 0) {
      // Pages that were written, as by a relocation, would be lost. Both figures count those.
      madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTNEED);
    }
  }
}

}  // namespace tensorspan::os
