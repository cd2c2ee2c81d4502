#pragma once

#include <array>
#include <string_view>

namespace tensorspan::os {

/// What only some systems can do. The lack of a feature costs memory or time, or has an option refused. It never
/// changes a value.
enum class Feature {
  /// `Backing::Memfd`. Without it, all shared memory is `Backing::Shm`.
  Memfd,
  /// `release_shared_pages`. Without it, memory goes back to the system only a whole segment at a time.
  PageRelease,
  /// range_locks.h. Without it, a block is never reused if a process ends after passing it on or forking with it.
  RangeLocks,
  /// `redirect_import`. Without it, each of PyTorch's results is copied once.
  ImportRedirection,
  /// `create_unnamed_file`. Without it, a killed save leaves a hidden file, which the next save removes.
  UnnamedFiles,
  /// The figures of memory_use.h. Without it, a pool's `maxMemory` is refused, and forgotten handles are collected
  /// later.
  MemoryAccounting,
  /// `core_count` knows which cores this process is confined to. Without it, all of the machine's are counted.
  CoreAffinity,
  /// own_process.h. Without it, `preload` finds only Python's own threads and files.
  ProcessInspection,
  /// `is_stopped`. Without it, a pool finds a stopped worker only through a call that is cancelled or does not start.
  StopDetection,
  /// `is_open_for_writing`. Without it, `watch` tells a complete file by its content alone.
  WriterDetection,
};

struct NamedFeature {
  Feature feature;
  /// The name in TypeScript, in Python and in the report of `tensorspan doctor`.
  std::string_view name;
};

inline constexpr auto kFeatures = std::to_array<NamedFeature>({
    {Feature::Memfd, "memfd"},
    {Feature::PageRelease, "pageRelease"},
    {Feature::RangeLocks, "rangeLocks"},
    {Feature::ImportRedirection, "importRedirection"},
    {Feature::UnnamedFiles, "unnamedFiles"},
    {Feature::MemoryAccounting, "memoryAccounting"},
    {Feature::CoreAffinity, "coreAffinity"},
    {Feature::ProcessInspection, "processInspection"},
    {Feature::StopDetection, "stopDetection"},
    {Feature::WriterDetection, "writerDetection"},
});

/// Whether the backend that this program was built with has `feature`.
bool has(Feature feature);

}  // namespace tensorspan::os
