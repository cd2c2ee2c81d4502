#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "core/file/output.h"

namespace tensorspan::zip {

/// The longest name of a member, and the longest comment.
inline constexpr size_t kMaxTextSize = 65535;

struct MemberOptions {
  /// The member's data starts at a multiple of this in the file. The alignment is at most 32768.
  uint32_t alignment = 1;
  /// A deflate level from 1 to 9. Without a level, the bytes are stored as they are.
  std::optional<int> level;
};

/// Writes a zip archive front to back on one thread, keeping only its directory in memory. Zip64 records appear where a
/// size, an offset or the count needs them. Any error ends the file.
class Writer {
 public:
  using Sink = std::function<void(std::span<const std::byte>)>;

  /// `output` is empty, and outlives the writer.
  explicit Writer(Output& output) : output_(output) {}

  /// `name` is new, and UTF-8. `produce` passes exactly `size` bytes to its argument, in runs of any length.
  void add(std::string_view name, uint64_t size, const MemberOptions& options,
           const std::function<void(const Sink&)>& produce);
  void add(std::string_view name, std::string_view bytes, const MemberOptions& options = {});

  /// Writes the directory, and leaves committing the file to the caller.
  void finish(std::string_view comment = {});

 private:
  Output& output_;
  std::string directory_;
  uint64_t count_ = 0;
};

}  // namespace tensorspan::zip
