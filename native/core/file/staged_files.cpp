#include "core/file/staged_files.h"

#include <algorithm>
#include <cerrno>
#include <set>

#include "core/file/file.h"
#include "core/file/file_output.h"
#include "core/os/file.h"
#include "core/os/folder.h"

namespace tensorspan {

StagedFiles::~StagedFiles() {
  for (const Waiting& file : files_) os::remove_file(file.path);
}

std::string StagedFiles::reserve(const std::string& target) {
  if (is_folder(target)) {
    errno = EISDIR;
    fail_file("write", target);
  }
  const std::string whole = absolute_path(target);
  make_folder(folder_of(whole));
  auto temporaries = Temporaries::in_folder(folder_of(whole));
  std::string path = temporaries->new_path(name_in_folder(whole));
  return files_.emplace_back(Waiting{std::move(temporaries), std::move(path), whole}).path;
}

void StagedFiles::write(const std::string& target, std::string_view bytes) {
  FileOutput output(reserve(target));
  output.take_mode_of(target);
  output.write(bytes);
  output.commit(sync_);
}

void StagedFiles::copy(const std::string& source, const std::string& target, Task& task) {
  constexpr uint64_t kCopiedAtOnce = uint64_t{1} << 20;
  const FilePtr file = File::open(source);
  FileOutput output(reserve(target));
  output.take_mode_of(target);
  for (uint64_t offset = 0; offset < file->size(); offset += kCopiedAtOnce) {
    task.advance();
    output.write(file->read(offset, std::min(kCopiedAtOnce, file->size() - offset), "it"));
  }
  output.commit(sync_);
}

void StagedFiles::commit() {
  std::set<std::string> changed;
  for (const Waiting& file : files_) {
    // Renaming replaces a symbolic link, where copying would write through it.
    if (!os::replace_file(file.path, file.target)) fail_file("write", file.target);
    if (sync_) changed.insert(folder_of(file.target));
  }
  files_.clear();
  for (const std::string& folder : changed) os::sync_folder(folder);
  folders_.keep(sync_);
}

}  // namespace tensorspan
