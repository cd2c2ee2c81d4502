#pragma once

#include "core/checkpoint/index.h"
#include "core/os/file_status.h"

// What tells one saved version of a checkpoint from the next. The index is of files of this machine.
namespace tensorspan {

struct OpenedFile {
  std::string path;
  /// The status is that of the file when it was opened, wherever its path leads by now.
  os::FileStatus status;
  /// Some process is known to have the file open for writing.
  bool has_writer;
};

/// Gives `Index::first_file`, and then each other file that has tensors. Throws `Code::Format` if one has been written
/// to since it was opened.
std::vector<OpenedFile> opened_files(const Index& index);

/// Whether a read that verifies would find any tensor that is half written.
bool has_all_checksums(const Index& index);

/// A hash of the names, the structure and each file that has tensors. The files' names and times have no part in it.
Checksum fingerprint(const Index& index, Task& task);

}  // namespace tensorspan
