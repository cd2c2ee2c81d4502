#include "core/checkpoint/read/versions.h"

#include <algorithm>
#include <unordered_set>

#include "core/checkpoint/chunks.h"
#include "core/file/local_file.h"
#include "core/os/file_writers.h"
#include "core/value/wire.h"

namespace tensorspan {
namespace {

/// Small enough to stay in the processor's cache between being read and being hashed.
constexpr size_t kHashedRun = size_t{512} << 10;

const StoredPart& whole_of(const StoredPart& part) { return part.view ? part.view->storage->whole : part; }

/// Visits each file once, in the order of the files' first tensors. Those of chunks are open one at a time.
void for_each_file_with_tensors(const Index& index, const std::function<void(const File&)>& visit) {
  std::unordered_set<const void*> seen{nullptr};
  for (const Entry& entry : index.entries) {
    for (const StoredPart& part : entry.parts) {
      if (part.chunks) {
        for (const Chunk& chunk : part.chunks->list) {
          if (seen.insert(chunk.file.get()).second) visit(*chunk.file->open());
        }
      } else if (const File* file = whole_of(part).file.get(); seen.insert(file).second) {
        visit(*file);
      }
    }
  }
}

OpenedFile describe_opened(const File& file) {
  if (!file.is_local()) fail(Code::InvalidArgument, file.path(), " is not a file of this machine.");
  const auto& local = static_cast<const LocalFile&>(file);
  // This comes first, so that the check finds all that was written by a writer that has gone.
  const bool has_writer = os::is_open_for_writing(local.fd());
  file.check_unchanged();
  return {file.path(), local.opened_status(), has_writer};
}

}  // namespace

std::vector<OpenedFile> opened_files(const Index& index) {
  std::vector<OpenedFile> files{{index.first_file, index.first_status, false}};
  for_each_file_with_tensors(index, [&](const File& file) {
    (file.path() == index.first_file ? files[0] : files.emplace_back()) = describe_opened(file);
  });
  return files;
}

bool has_all_checksums(const Index& index) {
  return std::ranges::all_of(index.entries, [](const Entry& entry) {
    return std::ranges::all_of(entry.parts, [](const StoredPart& part) { return bool(whole_of(part).checksum); });
  });
}

Checksum fingerprint(const Index& index, Task& task) {
  Hasher hasher(Algorithm::Xxh3);
  const auto add_text = [&](const std::string& text) {
    hasher.update(std::as_bytes(std::span(text.c_str(), text.size() + 1)));
  };
  for (const Entry& entry : index.entries) add_text(entry.name);
  if (index.structure) add_text(to_wire(*index.structure));
  std::vector<std::byte> buffer(kHashedRun);
  for_each_file_with_tensors(index, [&](const File& file) {
    for (uint64_t at = 0; at < file.size(); at += kHashedRun) {
      const auto run = std::span(buffer).first(std::min<uint64_t>(kHashedRun, file.size() - at));
      file.read(at, run, "its data");
      hasher.update(run);
      task.advance();
    }
  });
  return hasher.finish();
}

}  // namespace tensorspan
