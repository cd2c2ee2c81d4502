#include "core/checkpoint/chunk_file.h"

#include <cerrno>

#include "core/cpu/parallel.h"
#include "core/file/distant_file.h"
#include "core/value/value.h"

namespace tensorspan {

ChunkFile::ChunkFile(FilePtr root, std::string name, uint64_t least_size, bool stays_open)
    : root_(std::move(root)), name_(std::move(name)), least_size_(least_size) {
  if (!is_local()) return;
  FilePtr file = open_and_check();
  if (!stays_open) status_ = os::status_of(file->path());
  if (!status_) kept_ = std::move(file);
}

FilePtr ChunkFile::open_and_check() const {
  FilePtr file;
  try {
    file = root_->open_beside(name_);
  } catch (const Error& error) {
    const int cause = error.system_error();
    if (cause != ENOENT && cause != ENOTDIR && cause != ENAMETOOLONG) throw;
    root_->refuse("its data file ", quote(name_), " is missing. Each rank's files must be in the one folder.");
  }
  if (file->size() < least_size_) {
    root_->refuse("its data file ", quote(name_), " has ", file->size(), " bytes, but needs ", least_size_,
                  ". It may be cut off, swapped with another, or from another save.");
  }
  return file;
}

FilePtr ChunkFile::open() const {
  if (!status_) {
    const std::lock_guard lock(mutex_);
    if (!kept_) kept_ = open_and_check();
    return kept_;
  }
  FilePtr file = open_and_check();
  const std::optional<os::FileStatus> now = os::status_of(file->path());
  if (!now || now->identity != status_->identity || now->size != status_->size || now->modified != status_->modified) {
    file->refuse("the file changed while it was being read. Open it again once its writer has finished.");
  }
  return file;
}

void ChunkFile::open_together(std::span<const ChunkFile* const> files) {
  if (files.empty() || files[0]->is_local()) return;
  parallel_for(files.size(), [&](size_t at) { files[at]->open(); }, most_opened_at_once(*files[0]->root_));
}

}  // namespace tensorspan
