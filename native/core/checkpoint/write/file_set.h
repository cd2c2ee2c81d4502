#pragma once

#include "core/checkpoint/shards/locate.h"
#include "core/checkpoint/shards/shard_index.h"
#include "core/file/file_output.h"
#include "core/file/new_folders.h"

namespace tensorspan {

/// The files that a save makes: one file, or shards and any shard index. None is seen before `commit`, which replaces
/// the old checkpoint in one step, whichever form each has. A file set is for one thread.
class FileSet {
 public:
  /// Starts the first file, which checks the options, and encodes their metadata for the format.
  FileSet(const FormatTable& formats, const std::string& path, WriteOptions options);
  /// Makes a set of one file, in the format that the options name. `commit` completes it, and leaves the rest to the
  /// owner of `output`.
  FileSet(const FormatTable& formats, Output& output, WriteOptions options);

  /// The writer of the current file.
  FormatWriter& writer() { return *writer_; }
  const Abilities& abilities() const { return abilities_; }
  const Encoding& encoding() const { return options_.encoding; }
  /// The metadata that the current file is to have.
  Value metadata() const;

  bool has_splits() const { return destination_.format->has_splits(); }
  bool needs_index() const { return destination_.needs_index; }
  /// Whether an item of `size` bytes goes to a new shard, after `count` items of `filled` bytes.
  bool starts_shard(size_t count, uint64_t filled, uint64_t size) const;
  /// Completes the current file, and starts the next.
  void next_shard(Task& task);
  /// Lists an item of the current file in the shard index, should there be one.
  void record(const std::string& name, uint64_t size);

  /// Completes the last file, and puts the set in place. `nesting` is the nesting JSON for the shard index, or empty.
  void commit(std::string nesting, Task& task);

  /// Puts the path, and any item's name, before the message fragment that `work` throws.
  template <typename Work>
  auto explain(const std::string* name, Work&& work) const {
    try {
      return work();
    } catch (const Error& error) {
      rethrow(name, error);
    }
  }

 private:
  [[noreturn]] void rethrow(const std::string* name, const Error& error) const;
  std::unique_ptr<FileOutput> create_output() const;
  void start_first_file();
  void start_file();
  void end_file(Task& task);
  void commit_file();
  void commit_shards();
  void commit_splits(Task& task);
  void remove_old_splits() const;
  std::vector<std::string> shard_names(std::string_view tag) const;
  std::unique_ptr<FileOutput> write_index(std::span<const std::string> shards) const;
  bool rename_shards(std::span<const std::string> from, std::span<const std::string> to) const;
  bool link(const std::string& name, const std::string& second_name) const;
  void remove(const std::string& name) const;
  void remove_stale_shards(std::span<const std::string> kept) const;
  void sync() const;

  const FormatTable& formats_;
  std::string given_path_;
  Destination destination_;
  /// The folder's path is absolute.
  std::string folder_;
  std::string name_;
  std::string index_name_;
  /// The options of the whole checkpoint, and those that each of its files gets.
  WriteOptions options_;
  WriteOptions file_options_;
  Abilities abilities_{};
  Value metadata_;
  bool may_shard_ = false;
  NewFolders new_folders_;
  /// A set has either the output that it was given, or outputs of its own.
  Output* given_output_ = nullptr;
  std::vector<std::unique_ptr<FileOutput>> outputs_;
  std::unique_ptr<FormatWriter> writer_;
  /// The earlier splits, which cannot be finished until their number is known.
  std::vector<std::unique_ptr<FormatWriter>> unfinished_;
  ShardList list_;
};

}  // namespace tensorspan
