#pragma once

#include <memory>
#include <set>
#include <variant>

#include "core/checkpoint/format_writer.h"
#include "core/checkpoint/index.h"
#include "core/checkpoint/notes.h"

// A `Format` row is all that the engine knows of a format. No field here has a default, so the compiler reports a row
// that leaves one out (-Wmissing-field-initializers, which is an error in a checkout).
namespace tensorspan {

/// What one version of a format can hold by itself. For the rest, a save applies the rules of docs/formats.md, which
/// `open_checkpoint` undoes, and a conversion notes what is lost.
struct Abilities {
  /// How messages name the format in this version, such as "zTensor 2".
  std::string_view title;
  /// The writer takes `Contents::structure`, and so needs no nesting JSON in the metadata.
  bool holds_structure;
  /// The writer takes `add_alias`.
  bool holds_aliases;
  /// The aliases of a flat dict load as independent tensors.
  bool unties_aliases;
  /// The tensors of a flat dict load in the order of their names.
  bool sorts_names;
  bool holds_quantized;
  /// The writer takes arrays of text. Otherwise they are stored as lists, among the plain values.
  bool holds_text;
  bool holds_checksums;
  /// The file records the device that each tensor was saved from.
  bool holds_devices;
  /// The format's own libraries see the metadata. Otherwise it lies where only tensorspan looks.
  bool shows_metadata;
  /// Whether the format has a type for a value of the metadata. Any other value is stored as JSON text.
  bool (*holds_metadata)(const Value& value);
};

/// How a format's files are named. Extensions have their dot, and are in lower case.
struct FileNames {
  std::string_view extension;
  /// Saving to a path with one of these extensions also chooses the format.
  std::span<const std::string_view> other_extensions;
  /// Loading a folder looks at files with these extensions too, but saving does not choose the format by them.
  std::span<const std::string_view> read_only_extensions;
  /// The name of the file that saving to a folder makes.
  std::string_view in_folder;
  /// Programs also keep other things than weights in such files, so one counts as a folder's checkpoint only when the
  /// folder has no file of another kind.
  bool comes_last;
};

/// A checkpoint is always one file. The format's `create` refuses `max_shard_size`.
struct NoShards {};

/// What the engine knows of a set of shards when it writes their shard index.
struct ShardList {
  /// Each tensor's name and its shard's position, in order.
  std::vector<std::pair<std::string, size_t>> tensors;
  uint64_t total_size = 0;
  /// The nesting JSON of the whole set, or empty.
  std::string nesting;
};

/// Each shard is an ordinary file of the format, and the engine lists them in a JSON shard index. The three functions
/// may be null.
struct IndexedShards {
  /// Every shard gets the metadata. Otherwise only the first shard does.
  bool repeats_metadata;
  /// The shard index has a table of "shards" besides its "weight_map".
  bool lists_shards;
  /// Makes the format's own metadata for a shard index. `name` is what the checkpoint would be called as one file.
  Value (*make_index_metadata)(const WriteOptions& options, std::string_view name, const ShardList& list);
  /// Returns whether the format's tools wrote this metadata of a shard index, and if so removes the keys that only
  /// describe the files.
  bool (*claim_index_metadata)(Value& metadata);
  /// Moves the ties that the format's tools note in the metadata of a shard index to the end of `entries`. Throws a
  /// message fragment.
  void (*take_index_ties)(Value& metadata, std::vector<Entry>& entries);
};

/// The shards are splits, which have no shard index: each file says which of how many it is, and the first has the
/// metadata. The format's `create` returns a `SplitWriter`, and its `read` opens the whole set from any one file.
struct SplitShards {};

/// The format's writer is given `max_shard_size` and makes the shards itself, and its `read` follows them.
struct OwnShards {
  /// Whether `name` is a shard of one of the `checkpoints` in the same folder.
  bool (*is_shard)(const std::string& name, const std::set<std::string>& checkpoints);
};

struct Conversion;

/// What a conversion does so that the program which runs a format's models also runs the result.
struct ModelRules {
  /// Fills `Conversion::changes` at `positions`, unless it returns false for tensors that are no such model.
  bool (*choose_changes)(Conversion& conversion, std::span<const size_t> positions);
  /// Returns the metadata that the caller has `given`, in the types that the program expects. `source` is the metadata
  /// that it will go over.
  Value (*type_given_metadata)(Value given, const Value& source);
};

/// A checkpoint is a whole folder. Its data files have the format's `extension`, and the format's `read` takes the file
/// that lists them, which is usually called as `in_folder` says.
struct FolderShards {
  /// The path of that file, or empty if the folder has none. `folder` ends with a slash.
  std::string (*find_root)(const std::string& folder);
};

/// One row of the table in formats/table.cpp. Each format has a folder under formats/.
struct Format {
  /// What the option `format` takes, and what an opened checkpoint reports.
  std::string_view name;
  /// False for a format that is only read. Its `create` then throws, and says what to save as instead.
  bool is_written;
  FileNames files;
  std::variant<NoShards, IndexedShards, SplitShards, OwnShards, FolderShards> shards;
  /// Null, unless a file is one bare array with no name, nesting or metadata. For such a format, this is the format
  /// that holds several of those arrays.
  const Format* archive_format;

  /// Whether the file is of this format, even if it is damaged. `start` is its first `kDetectedSize` bytes, or all of a
  /// shorter file.
  bool (*detect)(const FilePtr& file, std::string_view start);
  /// Fills all of an index but `path` and `format`. It checks every size, offset and count before it allocates or
  /// returns.
  Index (*read)(const FilePtr& file);
  /// Throws `Code::InvalidArgument` for options that the format does not have. `output` outlives the writer.
  std::unique_ptr<FormatWriter> (*create)(Output& output, const WriteOptions& options);
  /// `version` is one that `create` has accepted, or empty for the default.
  Abilities (*abilities)(std::string_view version);

  // A format that has no use for one of the functions below gives null.

  /// Gives a type to each number of the metadata that has none, before it is saved.
  void (*choose_metadata_types)(Value& metadata);
  /// A dict with the `type_of` of each value whose type is not the one that `choose_metadata_types` would give it.
  Value (*unusual_metadata_types)(const Value& metadata);
  /// The metadata that converting a model's folder to this format takes from the folder's other files.
  Value (*folder_metadata)(const std::string& folder);
  /// Updates the format's keys of the metadata after a conversion has changed the dtype of most weights. The engine
  /// asks every format, since such keys travel through other formats. `is_target` says whether this one is written.
  void (*record_main_dtype)(Value& metadata, std::string_view dtype, bool is_target);
  /// Notes what the format's own library will load differently from `root`, which is being converted to the format.
  void (*note_differences)(const Value& root, const WriteOptions& options, Notes& notes);
  const ModelRules* model_rules;

  bool is_bare_array() const { return archive_format != nullptr; }
  /// Null unless the format's shards have a shard index.
  const IndexedShards* indexed_shards() const { return std::get_if<IndexedShards>(&shards); }
  bool has_splits() const { return std::holds_alternative<SplitShards>(shards); }
};

inline constexpr uint64_t kDetectedSize = 1024;

/// The formats that the engine chooses among. Its callers pass it `formats()`, of formats/table.h.
struct FormatTable {
  /// Detection tries the rows in this order.
  std::span<const Format* const> rows;
  /// The format of a folder that is saved to with no option `format`, and of a shard index that lists no shard.
  const Format& usual;
  /// For a file that no row detects, a message fragment that says what the file is, or nothing if that is not known.
  std::string (*describe_foreign)(const File& file);
};

}  // namespace tensorspan
