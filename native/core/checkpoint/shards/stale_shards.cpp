#include "core/checkpoint/shards/stale_shards.h"

#include <cerrno>
#include <unordered_set>

#include "core/checkpoint/shards/shard_index.h"
#include "core/file/path.h"
#include "core/os/file.h"
#include "core/os/folder.h"

namespace tensorspan {

/// Stale shards are found by name and not through the old shard index, which may list files that other checkpoints use,
/// and lacks those that a kill left. The indexes go first, since they may list them.
void remove_stale_shards(const std::string& folder, const std::string& name, std::span<const std::string> kept) {
  const std::unordered_set<std::string_view> live(kept.begin(), kept.end());
  for (const std::string& index : index_names(name)) {
    if (live.contains(index) || !exists(folder + index) || !is_shard_index(folder + index)) continue;
    if (!os::remove_file(folder + index) && errno != ENOENT) fail_file("remove", folder + index);
  }
  if (!os::can_list(folder)) return;
  for (const std::string& file : list_folder(folder)) {
    if (set_name(file) == name && !live.contains(file)) os::remove_file(folder + file);
  }
}

}  // namespace tensorspan
