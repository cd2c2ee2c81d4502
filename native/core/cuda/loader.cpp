#include "core/cuda/loader.h"

#include <atomic>
#include <cstdlib>

#include "core/base/error.h"
#include "core/cuda/constants.h"
#include "core/os/identity.h"
#include "core/os/library.h"

namespace tensorspan::cuda {
namespace {

std::atomic<os::ProcessId> initialised_in{0};

std::string explain_init(const Driver& table, Status status) {
  const std::string failure = describe_status(table, status);
  switch (status) {
    case kNotInitialized:
      return "The CUDA driver cannot start, as happens in a process that was forked after CUDA was used: " + failure +
             ".";
    case kStubLibrary:
      return "The CUDA library that was found is the toolkit's stub, not a driver. Take its folder out of "
             "LD_LIBRARY_PATH.";
    case kNoDevice:
      return "The CUDA driver finds no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.";
    case kDriverMismatch:
      return "The CUDA library does not match the kernel's driver: " + failure + ". Reboot after a driver update.";
    default:
      return "The CUDA driver cannot start: " + failure + ".";
  }
}

constexpr const char* kDriverLibrary = "libcuda.so.1";

std::string driver_path() {
  const char* setting = std::getenv("TENSORSPAN_CUDA_LIBRARY");
  return setting != nullptr && *setting != '\0' ? setting : kDriverLibrary;
}

/// Returns the reason for a failure. The library is never closed, since the driver's threads outlive any use of it.
std::string load_into(Loaded& loaded) {
  const std::string path = driver_path();
  const bool is_chosen = path != kDriverLibrary;
  const os::Library library(path);
  if (!library.failure().empty()) {
    return std::string(is_chosen ? "TENSORSPAN_CUDA_LIBRARY names no CUDA driver" : "No CUDA driver is installed") +
           " (" + library.failure() + ").";
  }

  Driver& table = loaded.table;
  const char* missing = nullptr;
#define TENSORSPAN_CUDA_FIND(name, ...)                                     \
  table.name = reinterpret_cast<decltype(table.name)>(library.find(#name)); \
  if (table.name == nullptr && missing == nullptr) missing = #name;
  TENSORSPAN_CUDA_SYMBOLS(TENSORSPAN_CUDA_FIND)
#undef TENSORSPAN_CUDA_FIND
  if (table.cuDriverGetVersion != nullptr && table.cuDriverGetVersion(&loaded.version) != kSuccess) loaded.version = 0;
  if (missing != nullptr) return path + " lacks " + missing + ". A driver for CUDA 11.4 or later is needed.";

  if (const Status status = table.cuInit(0); status != kSuccess) return explain_init(table, status);
  initialised_in = os::process_id();
  return {};
}

}  // namespace

const Loaded& load_driver() {
  // Never destroyed, since threads and deleters outlive `main`.
  static const Loaded* const loaded = [] {
    auto* result = new Loaded();
    result->reason = load_into(*result);
    return result;
  }();
  if (!is_forked_child()) return *loaded;
  static const Loaded* const forked =
      new Loaded{{},
                 loaded->version,
                 "CUDA does not work in a process that was forked after its parent had used it. Start the process with "
                 "multiprocessing's \"spawn\" method instead."};
  return *forked;
}

bool has_started() {
  void* const count_devices = os::find_in_loaded_library(driver_path(), "cuDeviceGetCount");
  int count = 0;
  return count_devices != nullptr && reinterpret_cast<Status (*)(int*)>(count_devices)(&count) == kSuccess;
}

bool is_forked_child() {
  const os::ProcessId owner = initialised_in;
  return owner != 0 && owner != os::process_id();
}

std::string describe_status(const Driver& table, Status status) {
  const char* name = nullptr;
  if (table.cuGetErrorName(status, &name) != kSuccess || name == nullptr) name = "CUDA error";
  return std::string(name) + " (" + std::to_string(status) + ")";
}

const Driver& driver() {
  const Loaded& loaded = load_driver();
  if (!loaded.reason.empty()) fail(Code::NoDevice, "Cannot use a GPU. ", loaded.reason);
  return loaded.table;
}

}  // namespace tensorspan::cuda
