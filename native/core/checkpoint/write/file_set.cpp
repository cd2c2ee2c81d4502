#include "core/checkpoint/write/file_set.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>

#include "core/checkpoint/rules.h"
#include "core/checkpoint/shards/stale_shards.h"
#include "core/file/path.h"
#include "core/os/folder.h"
#include "core/os/identity.h"

namespace tensorspan {
namespace {

/// Finished shards wait with no name, so that a kill leaves nothing behind, but each then holds a descriptor.
size_t most_nameless_shards() { return std::min<size_t>(os::descriptor_limit() / 4, 1024); }

/// A lock on the folder keeps two saves from removing each other's shards while they commit. The user's own script may
/// hold that lock for as long as it runs, so the wait for it has an end.
constexpr std::chrono::seconds kLongestWaitForLock{10};

/// A variant's shard index keeps the spelling that it has, so that one step replaces it.
std::string present_index_name(const std::string& folder, const std::string& name) {
  const std::vector<std::string> names = index_names(name);
  const auto found = std::ranges::find_if(names, [&](const std::string& each) { return exists(folder + each); });
  return found == names.end() ? names[0] : *found;
}

}  // namespace

FileSet::FileSet(const FormatTable& formats, const std::string& path, WriteOptions options)
    : formats_(formats),
      given_path_(path),
      destination_(locate_destination(formats, path, options)),
      folder_(folder_of(absolute_path(destination_.path))),
      name_(name_in_folder(destination_.path)),
      index_name_(needs_index() ? name_in_folder(path) : present_index_name(folder_, name_)),
      options_(std::move(options)),
      file_options_(options_) {
  if (destination_.format->indexed_shards() || has_splits()) {
    may_shard_ = options_.max_shard_size || needs_index();
    file_options_.max_shard_size.reset();
  }
  if (destination_.is_in_named_folder) new_folders_.make(folder_);
  start_first_file();
}

FileSet::FileSet(const FormatTable& formats, Output& output, WriteOptions options)
    : formats_(formats),
      given_path_(output.path()),
      destination_{.path = output.path(), .format = &format_by_name(formats, options.format)},
      options_(std::move(options)),
      file_options_(options_),
      given_output_(&output) {
  if (options_.max_shard_size) {
    fail(Code::InvalidArgument, "Cannot save ", given_path_, ": shards are several files, and so need a path. ",
         "Save to one, or leave out the shard size.");
  }
  start_first_file();
}

void FileSet::start_first_file() {
  explain(nullptr, [&] {
    if (may_shard_ && !has_splits() && !is_utf8(name_)) {
      fail(Code::InvalidArgument, "a shard index can only list names in UTF-8.");
    }
    start_file();
    const Format& format = *destination_.format;
    abilities_ = format.abilities(options_.version);
    if (format.choose_metadata_types) format.choose_metadata_types(options_.metadata);
    metadata_ = encode_metadata(options_.metadata, abilities_);
  });
}

void FileSet::rethrow(const std::string* name, const Error& error) const {
  const std::string_view text = error.what();
  const bool is_sentence = text.starts_with("Cannot ") || error.code() == Code::Aborted;
  if (is_sentence) throw error;
  throw Error(error.code(), "Cannot save " + (name ? quote(*name) + " to " : "") + given_path_ + ": " + error.what(),
              error.system_error());
}

Value FileSet::metadata() const {
  const IndexedShards* rules = destination_.format->indexed_shards();
  const bool is_repeated = rules != nullptr && rules->repeats_metadata;
  return outputs_.size() <= 1 || is_repeated ? metadata_ : Value::of(Value::Kind::Dict);
}

bool FileSet::starts_shard(size_t count, uint64_t filled, uint64_t size) const {
  return may_shard_ && options_.max_shard_size && count > 0 && size > 0 && filled + size > *options_.max_shard_size;
}

std::unique_ptr<FileOutput> FileSet::create_output() const {
  // A writer may outlive a change of the working folder. Until that changes, messages have the path as the user gave
  // it.
  const bool has_moved = absolute_path(destination_.path) != folder_ + name_;
  auto output = std::make_unique<FileOutput>(has_moved ? folder_ + name_ : destination_.path, options_.sync);
  if (!exists(folder_ + name_)) output->take_mode_of(folder_ + index_name_);
  return output;
}

void FileSet::start_file() {
  Output& output = given_output_ != nullptr ? *given_output_ : *outputs_.emplace_back(create_output());
  writer_ = destination_.format->create(output, file_options_);
}

void FileSet::end_file(Task& task) {
  writer_->finish(task);
  outputs_.back()->seal(options_.sync);
}

void FileSet::next_shard(Task& task) {
  if (has_splits()) {
    unfinished_.push_back(std::move(writer_));
  } else {
    end_file(task);
    if (outputs_.size() > most_nameless_shards()) outputs_.back()->park();
  }
  start_file();
}

void FileSet::record(const std::string& name, uint64_t size) {
  if (!may_shard_) return;
  list_.tensors.emplace_back(name, outputs_.size() - 1);
  list_.total_size += size;
}

void FileSet::commit(std::string nesting, Task& task) {
  if (given_output_ != nullptr) return writer_->finish(task);
  if (!unfinished_.empty()) {
    commit_splits(task);
  } else {
    end_file(task);
    task.advance();
    list_.nesting = std::move(nesting);
    outputs_.size() > 1 || needs_index() ? commit_shards() : commit_file();
    if (has_splits()) remove_old_splits();
  }
  new_folders_.keep(options_.sync);
}

void FileSet::commit_file() {
  // Loading prefers a file to a shard index of its name, so the new checkpoint counts from this commit on.
  outputs_[0]->commit(options_.sync);
  if (!exists(folder_ + index_name_) || !is_shard_index(folder_ + index_name_)) return;
  const os::FolderLock lock(folder_, kLongestWaitForLock);
  // Another save may have replaced the file with shards already.
  if (!exists(folder_ + name_)) return;
  remove(index_name_);
  sync();
  remove_stale_shards({});
}

void FileSet::commit_shards() {
  const std::vector<std::string> usual = shard_names("");
  const os::FolderLock lock(folder_, kLongestWaitForLock);
  // The old shard index must find its own shards until it is replaced, so where names clash the new shards start under
  // tagged names.
  const bool clashes = std::ranges::any_of(usual, [&](const std::string& name) { return exists(folder_ + name); });
  const std::vector<std::string> first = clashes ? shard_names(std::to_string(os::random_id() % 1'000'000'000)) : usual;
  const std::unique_ptr<FileOutput> index = write_index(first);
  size_t placed = 0;
  try {
    for (; placed < first.size(); ++placed) outputs_[placed]->place(first[placed]);
    sync();
    index->place(index_name_);
  } catch (...) {
    while (placed > 0) os::remove_file(folder_ + first[--placed]);
    throw;
  }
  sync();
  // Whoever saves to "data.csv.index.json" has not offered "data.csv" to be replaced.
  const bool is_other_form = !needs_index() || format_by_extension(formats_, name_) == destination_.format;
  if (is_other_form && exists(folder_ + name_)) {
    remove(name_);
    sync();
  }
  remove_stale_shards(first);
  if (!clashes) return;
  const bool is_renamed = rename_shards(first, usual);
  sync();
  remove_stale_shards(is_renamed ? usual : first);
}

void FileSet::remove_old_splits() const {
  if (find_first_split(formats_, folder_ + name_).empty()) return;
  const os::FolderLock lock(folder_, kLongestWaitForLock);
  // Another save may have replaced the file with splits already.
  if (exists(folder_ + name_)) remove_stale_shards({});
}

void FileSet::commit_splits(Task& task) {
  unfinished_.push_back(std::move(writer_));
  for (size_t at = 0; at < outputs_.size(); ++at) {
    auto& writer = static_cast<SplitWriter&>(*unfinished_[at]);
    writer.set_split(at, outputs_.size(), list_.tensors.size());
    writer.finish(task);
    outputs_[at]->seal(options_.sync);
  }
  task.advance();

  const std::vector<std::string> usual = shard_names("");
  const os::FolderLock lock(folder_, kLongestWaitForLock);
  // The names of one set must never lead to files of two saves. So where names clash, the new set is whole under tagged
  // names before the old set goes.
  const bool clashes = std::ranges::any_of(usual, [&](const std::string& name) { return exists(folder_ + name); });
  const std::vector<std::string> first = clashes ? shard_names(std::to_string(os::random_id() % 1'000'000'000)) : usual;
  size_t left = first.size();
  try {
    for (; left > 1; --left) outputs_[left - 1]->place(first[left - 1]);
    sync();
    outputs_[0]->place(first[0]);
  } catch (...) {
    for (; left < first.size(); ++left) os::remove_file(folder_ + first[left]);
    throw;
  }
  sync();
  remove(name_);
  if (is_shard_index(folder_ + index_name_)) remove(index_name_);
  remove_stale_shards(first);
  if (!clashes) return sync();
  // On a file system without hard links the set keeps its first names, which serve as well.
  for (left = first.size(); left > 0; --left) {
    if (left == 1) sync();
    if (!link(first[left - 1], usual[left - 1])) break;
  }
  sync();
  remove_stale_shards(left == 0 ? usual : first);
}

std::vector<std::string> FileSet::shard_names(std::string_view tag) const {
  std::vector<std::string> names;
  for (size_t number = 1; number <= outputs_.size(); ++number)
    names.push_back(shard_name(name_, number, outputs_.size(), tag));
  return names;
}

std::unique_ptr<FileOutput> FileSet::write_index(std::span<const std::string> shards) const {
  std::unique_ptr<FileOutput> index = create_output();
  index->write(to_shard_index(*destination_.format->indexed_shards(), options_, name_, list_, shards));
  index->seal(options_.sync);
  return index;
}

/// Each shard has both names until the shard index has changed. On a file system without hard links the shards keep
/// their tagged names, which serve as well.
bool FileSet::rename_shards(std::span<const std::string> from, std::span<const std::string> to) const {
  for (size_t at = 0; at < from.size(); ++at) {
    if (!link(from[at], to[at])) return false;
  }
  try {
    sync();
    write_index(to)->place(index_name_);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool FileSet::link(const std::string& name, const std::string& second_name) const {
  std::error_code error;
  std::filesystem::create_hard_link(folder_ + name, folder_ + second_name, error);
  return !error;
}

void FileSet::remove(const std::string& name) const {
  if (!os::remove_file(folder_ + name) && errno != ENOENT) fail_file("remove", folder_ + name);
}

void FileSet::remove_stale_shards(std::span<const std::string> kept) const {
  std::vector<std::string> live(kept.begin(), kept.end());
  live.push_back(index_name_);
  tensorspan::remove_stale_shards(folder_, name_, live);
}

void FileSet::sync() const {
  if (options_.sync) os::sync_folder(folder_);
}

}  // namespace tensorspan
