#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "core/os/descriptor.h"
#include "core/os/file_status.h"

// Reading and writing regular files. After a failure, a function returns false, nothing or an empty descriptor, and
// `errno` says why.
namespace tensorspan::os {

/// Never waits, even for a named pipe that has no writer.
Descriptor open_for_reading(const std::string& path);
/// A new file to read and write. Fails if `path` exists.
Descriptor create_file(const std::string& path);

/// Returns how many bytes it read, which is fewer than `out` takes only at the end of the file.
std::optional<size_t> read_at(int fd, uint64_t offset, std::span<std::byte> out);
/// Writes all of `bytes`. The caller keeps within `Limit::FileSize`, here and in `resize_file`.
bool write_at(int fd, uint64_t offset, std::span<const std::byte> bytes);
bool resize_file(int fd, uint64_t size);

/// Waits for any write to the file that another process has begun.
void wait_for_writes(int fd);
/// Waits until a write would stamp a file with a time other than `stamp`. Many kernels stamp files by a clock that
/// moves only every few milliseconds, so a write in the same tick as the last would leave no trace.
void wait_for_tick_after(FileTime stamp);

/// Gives a file as much of `access` as this process may, and as the file system can hold.
void set_access(int fd, const FileStatus::Access& access);
/// Sets a file's modification time to the present, more finely than a write does.
void stamp_as_modified(int fd);

/// Makes a file's bytes survive a loss of power, where the file system can.
bool sync_file(int fd);
/// Closes a file that was written. A network file system may report a failed write only now.
bool close_written_file(Descriptor file);
/// Renames a file in one step, over any file that `to` names.
bool replace_file(const std::string& from, const std::string& to);

}  // namespace tensorspan::os
