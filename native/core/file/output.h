#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace tensorspan {

/// A new file that takes the place of `path` only on `commit`. Until then, and after a failure or a kill, the old one
/// is whole and nothing is left behind. Small writes are buffered. Throws `Code::File`, with the `errno`. For one
/// thread.
class Output {
 public:
  /// The new file gets the old one's mode. A symbolic link is itself replaced: what it points to, such as a blob of a
  /// hub cache, may have other names. `will_sync` sends data to the disk as it comes, which shortens the final wait.
  explicit Output(std::string path, bool will_sync = false);
  ~Output();

  const std::string& path() const;
  /// Where the next `write` goes.
  uint64_t size() const;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view bytes) { write(std::as_bytes(std::span(bytes))); }
  /// Appends zeros up to `size`. A long run becomes a hole.
  void pad_to(uint64_t size);

  /// Both are for bytes that have been written.
  void overwrite(uint64_t offset, std::span<const std::byte> bytes);
  void read(uint64_t offset, std::span<std::byte> out);

  /// Replaces the first `reserved` bytes with `header`. If their sizes differ all the rest moves, in bounded memory,
  /// which is free on most file systems when they differ by a multiple of 4096.
  void set_header(uint64_t reserved, std::string_view header);

  void commit(bool sync);

  // The steps of `commit`, for a set of files that are to appear together.

  /// Ends the writing.
  void seal(bool sync);
  /// Gives up a sealed file's descriptor. The file then waits under a temporary name, which a kill leaves to
  /// the next `Output` in that folder to remove.
  void park();
  /// Gives a sealed file its name, in the folder of `path()`, which is not synced.
  void place(std::string_view name);
  /// Takes the mode and the owner of `path`, if there is such a file.
  void take_mode_of(const std::string& path);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorspan
