#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace tensorspan {

/// How many of its first bytes opening a distant file asks for.
inline constexpr uint64_t kStartSize = uint64_t{64} << 10;

/// Gets the bytes of one checkpoint's distant files, as from a server. A binding implements it. Thread-safe.
class Supplier {
 public:
  struct Opened {
    /// Tells the file from the supplier's others.
    uint64_t number = 0;
    /// Names the file in messages.
    std::string name;
    uint64_t size = 0;
    /// The first bytes, as many as came with the size.
    std::string start;
  };

  /// A range that is on its way. Once this is destroyed, nothing more is written to its memory.
  class Transfer {
   public:
    virtual ~Transfer() = default;
    /// Returns once the memory is full. Throws what the transfer met, or `Code::Aborted` if the running task has been
    /// cancelled.
    virtual void wait() = 0;
  };

  virtual ~Supplier() = default;

  /// Waits as a transfer does, and throws as `File::open_beside` does.
  virtual Opened open_beside(uint64_t file, const std::string& name) = 0;
  /// Starts to fill `out`, which is not empty. The supplier decides how many transfers run at once, in this order.
  virtual std::unique_ptr<Transfer> request(uint64_t file, uint64_t offset, std::span<std::byte> out) = 0;
};

}  // namespace tensorspan
