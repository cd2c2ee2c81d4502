#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// The GPUs that this process sees. All of it is thread-safe, and loads the driver on first use.
namespace tensorspan::cuda {

/// Names a device to other processes, whose ordinals may differ.
using Uuid = std::array<uint8_t, 16>;

struct DeviceInfo {
  int ordinal = 0;
  Uuid uuid{};
  std::string name;
  uint64_t total_bytes = 0;
  /// Whether its memory can be virtual memory with a POSIX descriptor.
  bool has_descriptors = false;
  /// Whether it can pin host memory that is already mapped.
  bool can_register = false;
};

struct Survey {
  /// 0 without a driver.
  int driver_version = 0;
  std::vector<DeviceInfo> devices;
  /// Why there are no devices, as a sentence.
  std::string reason;
};

/// Never throws for want of a GPU, and makes no context.
Survey survey();

/// `kHost` for "cpu", 0 for "cuda", and N for "cuda:N". Throws `Code::InvalidArgument`, and loads no driver.
int parse_device(std::string_view name);
std::string device_name(int device);

/// Throws `Code::NoDevice`, with the reason.
const DeviceInfo& device_info(int ordinal);
std::optional<int> find_device(const Uuid& uuid);

}  // namespace tensorspan::cuda
