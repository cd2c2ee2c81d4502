#pragma once

#include <map>

#include "core/checkpoint/read/read.h"

namespace tensorspan {

/// Which device each entry of a checkpoint is read to.
class Placement {
 public:
  /// `devices` is null for the host, a device's name, or a dict of such names by saved device. No driver is loaded
  /// here.
  explicit Placement(const Value& devices);

  bool is_host() const;
  /// Only an ordinary tensor leaves the host, where all the code for the other kinds runs.
  int device_of(const Entry& entry) const;
  /// Throws `Code::NoDevice` unless every device that the placement names is there.
  void check() const;

 private:
  int fallback_ = kHost;
  std::map<std::string, int, std::less<>> by_saved_;
};

/// Reads as `read_items` does, but `placement` chooses each entry's device and `options.device` is ignored.
std::vector<Item> read_placed(const Index& index, std::span<const size_t> positions, const Placement& placement,
                              ReadOptions options, Task& task);

}  // namespace tensorspan
