#include "core/checkpoint/shards/splits.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/checkpoint/shards/shard_index.h"
#include "core/file/path.h"
#include "core/formats/gguf/format.h"

namespace tensorspan {
namespace {

/// All between the stem and the extension, such as "-00001-of-00003-new12".
std::string_view numbers_in(std::string_view shard) {
  const std::string whole = whole_name(shard);
  if (whole.empty()) return {};
  return shard.substr(whole.size() - extension_of(whole).size(), shard.size() - whole.size());
}

/// Another format's first shard must not pass for the whole checkpoint when its index is missing.
bool is_split(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  char start[8];
  return file && read(file.get(), start, sizeof start) == sizeof start && kGguf.detect({start, sizeof start}, 0);
}

}  // namespace

bool has_splits(const Format& format) { return format.name == kGguf.name; }

std::string shard_tag(std::string_view shard) {
  constexpr std::string_view kMark = "-new";
  const std::string_view numbers = numbers_in(shard);
  const size_t mark = numbers.find(kMark);
  return mark == numbers.npos ? "" : std::string(numbers.substr(mark + kMark.size()));
}

bool is_first_shard(std::string_view shard) { return numbers_in(shard).starts_with("-00001-of-"); }

std::string find_first_split(const std::string& path) {
  const std::string folder = folder_of(path);
  const std::string name = name_in_folder(path);
  if (access((folder + ".").c_str(), R_OK) != 0) return {};
  std::string newest;
  std::pair<time_t, long> newest_time;
  for (const std::string& file : list_folder(folder)) {
    struct stat status{};
    if (whole_name(file) != name || !is_first_shard(file) || lstat((folder + file).c_str(), &status) != 0) continue;
    const std::pair<time_t, long> time(status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    if (!newest.empty() && time < newest_time) continue;
    if (!is_split(folder + file)) continue;
    newest = folder + file;
    newest_time = time;
  }
  return newest;
}

}  // namespace tensorspan
