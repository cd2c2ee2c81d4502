#pragma once

#include <optional>

#include "core/cuda/memory.h"

/// Legacy IPC, which shares memory from `cuMemAlloc`. The driver does not count who has it: it is valid only while its
/// exporter lives and has not freed it. All of it is thread-safe.
namespace tensorspan::cuda {

/// A process that exports memory, as any process sees it.
class Exporter {
 public:
  static const std::shared_ptr<Exporter>& self();
  /// A process has one object for each id, so its own comes back as it is.
  static std::shared_ptr<Exporter> open(Descriptor exit_pipe, uint64_t id);

  Exporter(Descriptor exit_pipe, uint64_t id, bool is_self)
      : exit_pipe_(std::move(exit_pipe)), id_(id), is_self_(is_self) {}

  /// Random, not 0, and the same in every process.
  uint64_t id() const { return id_; }
  bool is_self() const { return is_self_; }
  /// The read end of a pipe whose write end only the exporter has. Unlike a process id, it is never reused.
  int exit_pipe() const { return exit_pipe_.get(); }
  bool has_ended() const;

  Dependents dependents;

 private:
  Descriptor exit_pipe_;
  uint64_t id_;
  bool is_self_;
};

using ExporterPtr = std::shared_ptr<Exporter>;

/// A whole allocation, at its address in the exporter.
struct IpcAllocation {
  IpcHandle handle{};
  Pointer base = 0;
  uint64_t size = 0;
};

/// The allocation of this process's that holds the range. Nothing for memory that legacy IPC cannot share, such as
/// PyTorch's expandable segments and what comes from an asynchronous allocator.
std::optional<IpcAllocation> export_allocation(int device, Pointer address, size_t size);

/// Another process's allocation, mapped here.
class IpcMapping {
 public:
  /// A process maps each allocation once. The caller must hold a part of it, until after it has dropped the result.
  static std::shared_ptr<IpcMapping> open(int device, const ExporterPtr& exporter, const IpcAllocation& allocation);

  IpcMapping(int device, ExporterPtr exporter, const IpcAllocation& allocation);
  IpcMapping(const IpcMapping&) = delete;
  IpcMapping& operator=(const IpcMapping&) = delete;
  /// May block.
  ~IpcMapping();

  const ExporterPtr& exporter() const { return exporter_; }
  const IpcAllocation& allocation() const { return allocation_; }
  Pointer base() const { return base_; }
  /// Throws `Code::Cuda` once the exporter has ended.
  void check_not_lost() const;

 private:
  int device_;
  ExporterPtr exporter_;
  IpcAllocation allocation_;
  Pointer base_ = 0;
  ForkDetector fork_detector_;
};

/// Throws `Code::Cuda` if, since the last call, this process has had memory mapped whose exporter had ended. Kernels
/// may then have read anything.
void check_no_mapping_lost();

}  // namespace tensorspan::cuda
