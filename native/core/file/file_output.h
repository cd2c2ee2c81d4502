#pragma once

#include <memory>

#include "core/file/output.h"

namespace tensorspan {

/// A new file that takes the place of `path` only on `commit`. Until then, and after a failure or a kill, the old one
/// is whole and nothing is left behind. Small writes are buffered. Throws `Code::File`, with the `errno`.
class FileOutput final : public Output {
 public:
  /// The new file gets the old one's mode. A symbolic link is itself replaced: what it points to, such as a blob of a
  /// hub cache, may have other names. `will_sync` sends data to the disk as it comes, which shortens the final wait.
  explicit FileOutput(std::string path, bool will_sync = false);
  ~FileOutput() override;

  bool is_file() const override { return true; }
  const std::string& path() const override;
  uint64_t size() const override;
  using Output::write;
  void write(std::span<const std::byte> bytes) override;
  /// A long run becomes a hole.
  void pad_to(uint64_t size) override;
  void overwrite(uint64_t offset, std::span<const std::byte> bytes) override;
  void read(uint64_t offset, std::span<std::byte> out) override;
  void set_header(uint64_t reserved, std::string_view header) override;

  void commit(bool sync);

  // The steps of `commit`, for a set of files that are to appear together.

  /// Ends the writing.
  void seal(bool sync);
  /// Gives up a sealed file's descriptor. The file then waits under a temporary name, which a kill leaves to
  /// the next `FileOutput` in that folder to remove.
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
