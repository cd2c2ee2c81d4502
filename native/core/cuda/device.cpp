#include "core/cuda/device.h"

#include <charconv>

#include "core/base/error.h"
#include "core/cuda/constants.h"
#include "core/cuda/loader.h"
#include "core/memory/storage.h"

namespace tensorspan::cuda {
namespace {

DeviceInfo describe(const Driver& table, int ordinal) {
  DeviceInfo device;
  device.ordinal = ordinal;
  int handle = 0;
  check(table.cuDeviceGet(&handle, ordinal), "open a GPU");
  check(table.cuDeviceGetUuid_v2(device.uuid.data(), handle), "read a GPU's UUID");
  char name[256] = {};
  check(table.cuDeviceGetName(name, sizeof name - 1, handle), "read a GPU's name");
  device.name = name;
  size_t total = 0;
  check(table.cuDeviceTotalMem_v2(&total, handle), "read a GPU's memory size");
  device.total_bytes = total;
  const auto has = [&](int attribute) {
    int value = 0;
    return table.cuDeviceGetAttribute(&value, attribute, handle) == kSuccess && value != 0;
  };
  device.has_descriptors = has(kVirtualMemory) && has(kPosixDescriptors);
  device.can_register = has(kHostRegister);
  return device;
}

Survey* take_survey(const Loaded& loaded) {
  auto* found = new Survey{loaded.version, {}, loaded.reason};
  if (!found->reason.empty()) return found;
  try {
    int count = 0;
    check(loaded.table.cuDeviceGetCount(&count), "count the GPUs");
    for (int ordinal = 0; ordinal < count; ++ordinal) found->devices.push_back(describe(loaded.table, ordinal));
    if (count == 0) found->reason = "The CUDA driver finds no GPU.";
  } catch (const Error& error) {
    found->devices.clear();
    found->reason = error.what();
  }
  return found;
}

const Survey& known() {
  if (is_forked_child()) {
    static const Survey* const forked = take_survey(load_driver());
    return *forked;
  }
  static const Survey* const found = take_survey(load_driver());
  return *found;
}

}  // namespace

Survey survey() { return known(); }

int parse_device(std::string_view name) {
  if (name == "cpu") return kHost;
  if (name == "cuda") return 0;
  constexpr std::string_view kPrefix = "cuda:";
  if (name.starts_with(kPrefix)) {
    int ordinal = -1;
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), ordinal);
    if (ordinal >= 0 && name == device_name(ordinal)) return ordinal;
  }
  fail(Code::InvalidArgument, "Expected the device to be \"cpu\", \"cuda\" or one like \"cuda:0\", but got \"",
       name.substr(0, 60), "\".");
}

std::string device_name(int device) { return device == kHost ? "cpu" : "cuda:" + std::to_string(device); }

const DeviceInfo& device_info(int ordinal) {
  const Survey& found = known();
  if (found.devices.empty()) fail(Code::NoDevice, "Cannot use ", device_name(ordinal), ". ", found.reason);
  if (ordinal < 0 || ordinal >= std::ssize(found.devices)) {
    const int last = found.devices.back().ordinal;
    fail(Code::NoDevice, "Cannot use ", device_name(ordinal), ": this process sees only cuda:0",
         last > 0 ? " to " + device_name(last) : "", ".");
  }
  return found.devices[static_cast<size_t>(ordinal)];
}

std::optional<int> find_device(const Uuid& uuid) {
  for (const DeviceInfo& device : known().devices) {
    if (device.uuid == uuid) return device.ordinal;
  }
  return std::nullopt;
}

}  // namespace tensorspan::cuda
