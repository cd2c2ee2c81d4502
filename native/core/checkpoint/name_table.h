#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace tensorspan {

/// Finds things by their member `name`. It is one small array, since a node for each of many thousands of names takes
/// longer to make and free than the rest of opening a file. The things must outlive it, and not move.
template <typename Named>
class NameTable {
 public:
  explicit NameTable(std::span<const Named> all) : all_(all), slots_(std::bit_ceil(2 * all.size() + 1)) {
    for (size_t position = 0; position < all.size(); ++position) {
      const size_t hash = std::hash<std::string_view>{}(all[position].name);
      Slot& slot = slots_[locate(all[position].name, hash)];
      if (slot.number == 0)
        slot = {static_cast<uint32_t>(position + 1), fingerprint_of(hash)};
      else if (repeat_ == nullptr)
        repeat_ = &all[position];
    }
  }

  std::optional<size_t> find(std::string_view name) const {
    const Slot& slot = slots_[locate(name, std::hash<std::string_view>{}(name))];
    return slot.number == 0 ? std::nullopt : std::optional<size_t>(slot.number - 1);
  }

  /// The first thing that has the name of an earlier one, or null.
  const Named* first_repeat() const { return repeat_; }

 private:
  struct Slot {
    /// This is one more than the position, or 0 in an empty slot.
    uint32_t number = 0;
    uint32_t fingerprint = 0;
  };

  static uint32_t fingerprint_of(size_t hash) { return static_cast<uint32_t>(uint64_t{hash} >> 32); }

  /// Gives the slot that has the name, or the empty one where it belongs.
  size_t locate(std::string_view name, size_t hash) const {
    for (size_t at = hash;; ++at) {
      at &= slots_.size() - 1;
      const Slot& slot = slots_[at];
      if (slot.number == 0 || (slot.fingerprint == fingerprint_of(hash) && all_[slot.number - 1].name == name))
        return at;
    }
  }

  std::span<const Named> all_;
  std::vector<Slot> slots_;
  const Named* repeat_ = nullptr;
};

}  // namespace tensorspan
