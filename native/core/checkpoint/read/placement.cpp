#include "core/checkpoint/read/placement.h"

#include <algorithm>

#include "core/cuda/device.h"

namespace tensorspan {

Placement::Placement(const Value& devices) {
  if (devices.is(Value::Kind::Text)) fallback_ = cuda::parse_device(devices.text);
  for (size_t at = 0; at + 1 < devices.children.size(); at += 2) {
    by_saved_.emplace(devices.children[at].text, cuda::parse_device(devices.children[at + 1].text));
  }
}

bool Placement::is_host() const {
  return fallback_ == kHost && std::ranges::all_of(by_saved_, [](const auto& pair) { return pair.second == kHost; });
}

int Placement::device_of(const Entry& entry) const {
  if (!entry.is_plain()) return kHost;
  const auto found = by_saved_.find(entry.device.empty() ? std::string_view("cpu") : entry.device);
  return found == by_saved_.end() ? fallback_ : found->second;
}

void Placement::check() const {
  if (fallback_ != kHost) cuda::device_info(fallback_);
  for (const auto& [saved, device] : by_saved_) {
    if (device != kHost) cuda::device_info(device);
  }
}

std::vector<Item> read_placed(const Index& index, std::span<const size_t> positions, const Placement& placement,
                              ReadOptions options, Task& task) {
  if (placement.is_host()) return read_items(index, positions, options, task);
  placement.check();
  struct Group {
    std::vector<size_t> slots;
    std::vector<size_t> positions;
  };
  std::map<int, Group> groups;
  for (size_t slot = 0; slot < positions.size(); ++slot) {
    Group& group = groups[placement.device_of(index.entries.at(positions[slot]))];
    group.slots.push_back(slot);
    group.positions.push_back(positions[slot]);
  }
  std::vector<Item> items(positions.size());
  for (const auto& [device, group] : groups) {
    options.device = device;
    std::vector<Item> read = read_items(index, group.positions, options, task);
    for (size_t at = 0; at < read.size(); ++at) items[group.slots[at]] = std::move(read[at]);
  }
  return items;
}

}  // namespace tensorspan
