#include "core/formats/ztensor/write/shard_set.h"

#include "core/file/path.h"
#include "core/formats/ztensor/container.h"
#include "core/os/folder.h"
#include "core/os/identity.h"

namespace tensorspan::ztensor {
namespace {

/// A shard that has no name yet is gone after a kill, but holds a descriptor.
constexpr size_t kMaxNameless = 64;
constexpr size_t kNumberSize = 5;
constexpr size_t kTagSize = 8;
constexpr size_t kMaxWrittenShards = 99'999;

/// "00001.9f3a61c2". Any other shard may be someone's base model, which other roots point into.
bool is_ours(std::string_view name) {
  return name.size() == kNumberSize + 1 + kTagSize && name.find_first_not_of("0123456789") == kNumberSize &&
         name[kNumberSize] == '.' && name.find_first_not_of("0123456789abcdef", kNumberSize + 1) == name.npos;
}

}  // namespace

ShardSet::ShardSet(const Output& root, uint64_t alignment, Algorithm of_parts, bool sync)
    : root_(root.is_file() ? absolute_path(root.path()) : ""),
      alignment_(alignment),
      of_parts_(of_parts),
      sync_(sync) {}

ShardSet::~ShardSet() {
  if (placed_ == 0 && replaced_.empty()) return;
  // A commit can fail after its rename, so only the root itself tells which set is in use.
  const std::optional<std::vector<std::string>> listed = shard_names_at(root_);
  if (!listed) return;
  const auto remove_unlisted = [&](const std::string& name) {
    if (is_ours(name) && !std::ranges::binary_search(*listed, name)) os::remove_file(shard_path(root_, name));
  };
  for (size_t at = 0; at < placed_; ++at) remove_unlisted(shards_[at].name);
  for (const std::string& name : replaced_) remove_unlisted(name);
}

void ShardSet::start() {
  if (shards_.size() == kMaxWrittenShards)
    fail(Code::TooLarge, "A checkpoint has at most ", kMaxWrittenShards, " shards.");
  if (shards_.empty()) tag_ = Checksum::from_integer(Algorithm::Xxh3, os::random_id()).hex().substr(kTagSize);
  end_last();
  if (shards_.size() > kMaxNameless) shards_.back().output->park();
  const std::string number = std::to_string(shards_.size() + 1);
  const std::string name = std::string(kNumberSize - number.size(), '0') + number + "." + tag_;
  shards_.push_back({name, 0, {}, std::make_unique<FileOutput>(shard_path(root_, name), sync_)});
  shards_.back().output->take_mode_of(root_);
  const Algorithm of_file = of_parts_ == Algorithm::Sha256 ? Algorithm::Sha256 : Algorithm::Xxh3;
  file_.emplace(*shards_.back().output, alignment_, of_parts_, of_file);
}

void ShardSet::end_last() {
  if (!file_) return;
  shards_.back().digest = file_->finish({});
  shards_.back().size = shards_.back().output->size();
  shards_.back().output->seal(sync_);
  file_.reset();
}

void ShardSet::finish() {
  if (root_.empty()) return;
  end_last();
  for (; placed_ < shards_.size(); ++placed_) {
    shards_[placed_].output->place(name_in_folder(shard_path(root_, shards_[placed_].name)));
  }
  if (sync_ && placed_ > 0) os::sync_folder(folder_of(root_));
  if (auto listed = shard_names_at(root_)) replaced_ = std::move(*listed);
}

void ShardSet::write_table(cbor::Writer& writer) const {
  writer.map(shards_.size());
  for (const Shard& shard : shards_) {
    writer.text(shard.name).map(2).text("size").uint(shard.size).text("digest").text(digest_text(shard.digest));
  }
}

}  // namespace tensorspan::ztensor
