#include "core/os/own_process.h"

#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "core/base/round.h"
#include "core/os/library.h"
#include "core/os/pages.h"
#include "core/os/thread.h"

namespace tensorspan::os {
namespace {

constexpr const char* kOwnThreadName = "tensorspan";

struct OwnMapping {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  bool is_writable = false;
  bool is_private = false;
  /// It is empty or in brackets for private memory with no file.
  std::string path;
  /// Whether it has pages that no file has, in memory or in swap.
  bool is_written = false;
};

std::vector<OwnMapping> own_mappings() {
  std::vector<OwnMapping> mappings;
  std::ifstream list("/proc/self/smaps");
  for (std::string line; std::getline(list, line);) {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    char rights[5] = {};
    size_t size = 0;
    int path = 0;
    if (std::sscanf(line.c_str(), "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %*s %n", &begin, &end, rights, &path) == 3) {
      mappings.push_back({begin, end, rights[1] == 'w', rights[3] == 'p', line.substr(static_cast<size_t>(path))});
    } else if (std::sscanf(line.c_str(), "Anonymous: %zu", &size) == 1 ||
               std::sscanf(line.c_str(), "Swap: %zu", &size) == 1) {
      mappings.back().is_written |= size > 0;
    }
  }
  return mappings;
}

/// Joining fills the gaps with zeros, so it leaves out the runs that are not nearly full.
void join_into_huge_pages(const OwnMapping& mapping) {
  // This is MADV_COLLAPSE, of Linux 6.1. An older kernel refuses it.
  constexpr int kCollapse = 25;
  constexpr size_t kHugePage = size_t{2} << 20;
  std::vector<unsigned char> pages(kHugePage / page_size());
  for (uintptr_t at = round_up(mapping.begin, kHugePage); at + kHugePage <= mapping.end; at += kHugePage) {
    auto* const run = reinterpret_cast<void*>(at);
    if (mincore(run, kHugePage, pages.data()) != 0) return;
    const auto missing = static_cast<size_t>(std::ranges::count_if(pages, [](auto page) { return (page & 1) == 0; }));
    if (missing <= pages.size() / 8 && madvise(run, kHugePage, kCollapse) != 0 && errno != EAGAIN) return;
  }
}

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

bool has_shared_anonymous_memory() {
  return std::ranges::any_of(own_mappings(), [](const OwnMapping& mapping) {
    return mapping.is_writable && !mapping.is_private && mapping.path.starts_with("/dev/zero");
  });
}

void prepare_pages_for_forks() {
  // Only glibc has this.
  if (void* const trim = find_in_program("malloc_trim")) reinterpret_cast<int (*)(size_t)>(trim)(0);
  for (const OwnMapping& mapping : own_mappings()) {
    if (!mapping.is_private) continue;
    if (mapping.is_writable && mapping.is_written && !mapping.path.starts_with('/')) {
      join_into_huge_pages(mapping);
    } else if (mapping.path.find(".so") != std::string::npos && !mapping.is_writable && !mapping.is_written) {
      madvise(reinterpret_cast<void*>(mapping.begin), mapping.end - mapping.begin, MADV_DONTNEED);
    }
  }
}

}  // namespace tensorspan::os
