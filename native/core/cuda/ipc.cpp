#include "core/cuda/ipc.h"

#include <map>

#include "core/base/error.h"
#include "core/cuda/context.h"
#include "core/memory/segment.h"
#include "core/os/fork.h"
#include "core/os/identity.h"
#include "core/os/pipe.h"
#include "core/os/wait.h"

namespace tensorspan::cuda {
namespace {

constexpr int kLegacyIpcCapable = 10;
constexpr unsigned kLazyPeerAccess = 1;

/// No mapping may be dropped under `mutex`.
struct IpcRegistry {
  std::mutex mutex;
  ExporterPtr self;
  std::map<uint64_t, std::weak_ptr<Exporter>> exporters;
  std::map<std::pair<uint64_t, Pointer>, std::weak_ptr<IpcMapping>> mappings;
  /// How many mappings each exporter has here.
  std::map<ExporterPtr, size_t> in_use;
  bool has_closed_lost = false;
};

bool has_lost_mapping(IpcRegistry& registry) {
  const std::lock_guard lock(registry.mutex);
  for (const auto& entry : registry.in_use) {
    if (entry.first->has_ended()) return true;
  }
  return false;
}

}  // namespace

const ExporterPtr& Exporter::self() {
  auto& registry = process_local<IpcRegistry>();
  const std::lock_guard lock(registry.mutex);
  if (!registry.self) {
    os::Pipe pipe = os::open_pipe(true);
    // The write end stays open until this process ends.
    os::close_in_forks(pipe.write_end.release());
    registry.self = std::make_shared<Exporter>(std::move(pipe.read_end), os::random_id(), true);
    registry.exporters[registry.self->id()] = registry.self;
  }
  return registry.self;
}

ExporterPtr Exporter::open(Descriptor exit_pipe, uint64_t id) {
  auto& registry = process_local<IpcRegistry>();
  const std::lock_guard lock(registry.mutex);
  std::erase_if(registry.exporters, [](const auto& entry) { return entry.second.expired(); });
  ExporterPtr exporter = registry.exporters[id].lock();
  if (!exporter) registry.exporters[id] = exporter = std::make_shared<Exporter>(std::move(exit_pipe), id, false);
  return exporter;
}

bool Exporter::has_ended() const { return os::wait({exit_pipe()}, 0); }

std::optional<IpcAllocation> export_allocation(int device, Pointer address, size_t size) {
  const ContextGuard guard(device);
  // The driver writes a boolean, of a width that it does not promise.
  uint64_t is_capable = 0;
  IpcAllocation allocation;
  size_t whole = 0;
  if (driver().cuPointerGetAttribute(&is_capable, kLegacyIpcCapable, address) != kSuccess || is_capable == 0 ||
      driver().cuMemGetAddressRange_v2(&allocation.base, &whole, address) != kSuccess ||
      size > allocation.base + whole - address ||
      driver().cuIpcGetMemHandle(&allocation.handle, allocation.base) != kSuccess) {
    return std::nullopt;
  }
  allocation.size = whole;
  return allocation;
}

std::shared_ptr<IpcMapping> IpcMapping::open(int device, const ExporterPtr& exporter, const IpcAllocation& allocation) {
  auto& registry = process_local<IpcRegistry>();
  // An address cannot recur while its mapping lives, since whoever has the mapping holds a part of the allocation.
  const std::pair key(exporter->id(), allocation.base);
  {
    const std::lock_guard lock(registry.mutex);
    if (const auto entry = registry.mappings.find(key); entry != registry.mappings.end()) {
      if (auto mapping = entry->second.lock()) return mapping;
    }
  }
  auto mapping = std::make_shared<IpcMapping>(device, exporter, allocation);
  const std::lock_guard lock(registry.mutex);
  registry.mappings[key] = mapping;
  return mapping;
}

IpcMapping::IpcMapping(int device, ExporterPtr exporter, const IpcAllocation& allocation)
    : device_(device), exporter_(std::move(exporter)), allocation_(allocation) {
  check_not_lost();
  const ContextGuard guard(device);
  check(driver().cuIpcOpenMemHandle_v2(&base_, allocation.handle, kLazyPeerAccess),
        "map another process's device memory");
  auto& registry = process_local<IpcRegistry>();
  const std::lock_guard lock(registry.mutex);
  ++registry.in_use[exporter_];
}

IpcMapping::~IpcMapping() {
  if (fork_detector_.inherited()) return;
  auto& registry = process_local<IpcRegistry>();
  {
    const std::lock_guard lock(registry.mutex);
    const auto entry = registry.mappings.find({exporter_->id(), allocation_.base});
    if (entry != registry.mappings.end() && entry->second.expired()) registry.mappings.erase(entry);
    if (--registry.in_use[exporter_] == 0) registry.in_use.erase(exporter_);
    if (exporter_->has_ended()) registry.has_closed_lost = true;
  }
  try_in_context(device_, [this] { driver().cuIpcCloseMemHandle(base_); });
}

void IpcMapping::check_not_lost() const {
  if (!exporter_->has_ended()) return;
  fail(Code::Cuda, "The tensor's device memory was lost when the process that made it ended. ",
       "A copy from clone() outlives that process.");
}

void check_no_mapping_lost() {
  auto& registry = process_local<IpcRegistry>();
  // What Python has dropped by now is reported with this call, and not with the next.
  if (has_lost_mapping(registry)) finish_releases();
  if (!has_lost_mapping(registry)) {
    const std::lock_guard lock(registry.mutex);
    if (!std::exchange(registry.has_closed_lost, false)) return;
  }
  fail(Code::Cuda, "The call had a tensor whose device memory was lost when the process that made it ended. ",
       "Calls fail until Python has dropped that tensor.");
}

}  // namespace tensorspan::cuda
