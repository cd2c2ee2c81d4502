#include "core/checkpoint/convert/model_folder.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/checkpoint/convert/library_names.h"
#include "core/checkpoint/convert/model_config.h"
#include "core/checkpoint/module_state.h"
#include "core/checkpoint/read/open.h"
#include "core/checkpoint/shards/folder_contents.h"
#include "core/checkpoint/shards/shard_names.h"
#include "core/checkpoint/shards/stale_shards.h"
#include "core/file/path.h"
#include "core/file/staged_files.h"
#include "core/os/file_status.h"
#include "core/os/folder.h"
#include "core/value/json.h"

namespace tensorspan {
namespace {

using FileNameSet = std::set<std::string>;

constexpr char kPipelineConfig[] = "model_index.json";
constexpr uint64_t kLargestConfig = uint64_t{64} << 20;
/// Symbolic links can make subfolders go on for ever.
constexpr int kDeepestSubfolder = 4;

bool is_same_folder(const std::string& first, const std::string& second) {
  std::error_code ignored;
  return std::filesystem::equivalent(first + ".", second + ".", ignored);
}

bool is_regular_file(const std::string& path) {
  const std::optional<os::FileStatus> status = os::status_of(path);
  return status && status->kind == os::FileStatus::Kind::Regular;
}

/// The text of a small file of settings, which is empty if there is no such file.
std::string read_settings(const std::string& path) {
  if (!is_regular_file(path)) return {};
  const FilePtr file = File::open(path);
  if (file->size() > kLargestConfig) file->refuse("it has over ", kLargestConfig, " bytes.");
  return file->read(0, file->size(), "it");
}

/// The names in `folder` that are not hidden, and are no part of the checkpoint `index`, which may be null.
std::vector<std::string> other_files(const std::string& folder, const Index* index) {
  FileNameSet read;
  if (index != nullptr) {
    for (const std::string& file : index->further_files) read.insert(name_in_folder(file));
    const File* last = nullptr;
    for (const Entry& entry : index->entries) {
      for (const StoredPart& part : entry.parts) {
        if (part.file && std::exchange(last, part.file.get()) != part.file.get())
          read.insert(name_in_folder(last->path()));
      }
    }
  }
  std::vector<std::string> names = list_folder(folder);
  std::erase_if(names, [&](const std::string& name) {
    return name.starts_with('.') || name.ends_with(".metadata") || !indexed_name(name).empty() || read.contains(name);
  });
  return names;
}

/// The children of the JSON in a file of settings. A file that is missing, or is another program's, has none.
std::vector<Value> listed_in(const std::string& path) {
  const std::string json = read_settings(path);
  try {
    return parse_json(json).children;
  } catch (const Error&) {
    return {};
  }
}

/// The subfolders that Sentence Transformers loads as the steps of a model, and Diffusers as the parts of a pipeline.
FileNameSet listed_modules(const std::string& folder) {
  FileNameSet paths;
  for (const Value& module : listed_in(folder + "modules.json")) {
    if (const Value* path = module.find("path")) paths.insert(path->text.substr(0, path->text.find('/')));
  }
  for (const Value& key : listed_in(folder + kPipelineConfig)) paths.insert(key.text);
  return paths;
}

bool has_library_config(const std::string& folder) {
  return exists(folder + "config.json") || exists(folder + "adapter_config.json");
}

class FolderConversion {
 public:
  FolderConversion(const FormatTable& formats, const std::string& source, const Destination& destination,
                   const ConvertOptions& options, Task& task)
      : formats_(formats),
        format_(*destination.format),
        source_(source.ends_with('/') ? source : source + "/"),
        target_(folder_of(destination.path)),
        is_in_place_(is_same_folder(source_, target_)),
        options_(options),
        task_(task),
        staged_(options.write.sync) {
    options_.write.format = format_.name;
  }

  Report convert_model(const Index& index) {
    const std::string located = locate_source(formats_, index.path);
    const std::string name = name_in_format(formats_, located, format_);
    if (!options_.overwrite) check_vacant({.path = target_ + name, .format = &format_});
    if (name.starts_with("adapter_model.") && options_.write.max_shard_size &&
        exists(source_ + "adapter_config.json")) {
      options_.write.max_shard_size.reset();
      notes_.add("files", "Written as one file, since PEFT does not load shards", name);
    }
    note_old_checkpoint("", index, located);
    staged_.make_folder(target_);
    stage_folder("", &index, 0);
    // The weights take their place as the last step that can fail for their sake, and the other files follow at once.
    return commit(convert_weights("", index, target_ + file_to_save(name), options_));
  }

  Report convert_with_config(const Index& index, const std::string& to) {
    stage_companion("config.json", new_dtype(index));
    return commit(convert_tensors(formats_, index, to, options_, task_));
  }

  Report convert_pipeline() {
    if (options_.root || !options_.include.empty() || !options_.exclude.empty() || !options_.rename.empty() ||
        options_.quantize || options_.write.max_shard_size) {
      fail(Code::InvalidArgument, "Cannot convert ", source_,
           ": it is a pipeline of several models. To select, rename, ",
           "quantize or shard, convert the subfolder of one.");
    }
    staged_.make_folder(target_);
    stage_folder("", nullptr, 0);
    if (parts_.empty()) fail(Code::Format, "Cannot convert ", source_, ": no part of its pipeline has a checkpoint.");
    return commit({.format = format_.name});
  }

 private:
  /// What has become of a subfolder's checkpoint.
  struct Part {
    std::string folder;
    std::string name;
    Report report;
  };

  /// Puts the staged files in place, and adds what has become of them to `report`.
  Report commit(Report report) {
    staged_.commit();
    for (const auto& [folder, name, part] : parts_) {
      // Diffusers would prefer old shards to the new file.
      remove_stale_shards(target_ + folder, name, {});
      report.tensors += part.tensors;
      report.bytes += part.bytes;
      report.cast += part.cast;
      report.dequantized += part.dequantized;
      report.notes.add_all(part.notes, folder);
    }
    report.notes.add_all(notes_);
    return report;
  }

  /// The libraries look for a variant's shard index under a name that a save makes only when it is told to.
  std::string file_to_save(const std::string& name) const {
    const std::vector<std::string> indexes = index_names(name);
    const bool is_variant = indexes.size() > 1 && has_library_config(source_);
    return is_variant && options_.write.max_shard_size && format_.indexed_shards() ? indexes[1] : name;
  }

  // Below, `folder` is relative to both the source and the target, and is empty or ends with a slash.

  void note_old_checkpoint(const std::string& folder, const Index& index, const std::string& located) {
    if (is_in_place_ && index.format != &format_)
      notes_.add("files", "The old checkpoint stays beside the new one", folder + name_in_folder(located));
  }

  Report convert_weights(const std::string& folder, const Index& index, const std::string& to, ConvertOptions options) {
    if (!has_library_config(source_ + folder)) return convert_tensors(formats_, index, to, options, task_);
    if (!index.metadata.find("format")) mark_as_pytorch_weights(options.write.metadata, format_);
    // A library gives a name that it does not find random weights, and only one PyTorch file shows it each tied name.
    const bool hides_ties = &format_ == &formats_.usual || (is_pytorch(format_) && options.write.max_shard_size);
    // Untying would reduce a module that is to stay whole to its `state_dict()`.
    const bool stays_whole = !options.changes_names() && index.structure && is_module(*index.structure);
    const bool unties = !options.untie && hides_ties && is_pytorch(*index.format) && !stays_whole;
    if (unties) {
      options.untie = true;
      options.keeps_tie =
          [sizes = tied_vocabulary_sizes(read_settings(source_ + folder + "config.json"))](const Description& item) {
            return !item.shape.empty() && std::ranges::count(sizes, item.shape[0]) > 0;
          };
    }
    Report report = convert_tensors(formats_, index, to, options, task_);
    for (size_t at = 0; unties && at < report.untied.size(); ++at)
      report.notes.add("ties", "Tied tensors are stored again, so that the model's library finds these names",
                       report.untied[at]);
    return report;
  }

  /// `index` is the folder's checkpoint, or null.
  void stage_folder(const std::string& folder, const Index* index, int depth) {
    const FileNameSet modules = listed_modules(source_ + folder);
    for (const std::string& name : other_files(source_ + folder, index)) {
      const std::string path = folder + name;
      task_.advance();
      if (is_folder(source_ + path)) {
        if (is_same_folder(source_ + path + "/", target_)) continue;
        if (depth < kDeepestSubfolder && (depth > 0 || modules.contains(name) || belongs_to_model(name))) {
          stage_subfolder(path + "/", depth + 1);
          continue;
        }
      } else if (is_companion(name) && is_regular_file(source_ + path)) {
        stage_companion(path, name == "config.json" && index != nullptr ? new_dtype(*index) : std::nullopt);
        continue;
      }
      if (!is_in_place_) notes_.add("files", "Not copied", path);
    }
  }

  /// Whether a subfolder is a further adapter, or has only files such as chat templates. The others have earlier
  /// checkpoints, logs, or the model in other formats.
  bool belongs_to_model(const std::string& name) const {
    const std::string folder = source_ + name + "/";
    if (is_in_place_ || name.starts_with("checkpoint") || !os::can_list(folder)) return false;
    if (exists(source_ + "adapter_config.json") && exists(folder + "adapter_config.json")) return true;
    const std::vector<std::string> files = other_files(folder, nullptr);
    return !files.empty() && std::ranges::all_of(files, is_companion);
  }

  void stage_subfolder(const std::string& folder, int depth) {
    staged_.make_folder(target_ + folder);
    std::string located;
    try {
      located = locate_source(formats_, source_ + folder);
    } catch (const Error& error) {
      if (error.code() != Code::Format) throw;
      // The model would not load without the weights of one of its parts.
      const FolderContents contents = list_contents(formats_, source_ + folder);
      if (depth == 1 && !(contents.candidates.empty() && contents.unread.empty())) throw;
      return stage_folder(folder, nullptr, depth);
    }
    const Index index = open_checkpoint(formats_, located);
    const std::string name = name_in_format(formats_, located, format_);
    const std::string to = target_ + folder + name;
    check_spares_program(index, to);
    note_old_checkpoint(folder, index, located);
    if (!options_.overwrite) check_vacant({.path = to, .format = &format_});
    // The options that name tensors are about the main checkpoint.
    ConvertOptions options;
    options.write = options_.write;
    options.write.max_shard_size.reset();
    options.dtype = options_.dtype;
    options.dequantize = options_.dequantize;
    options.allow_overflow = options_.allow_overflow;
    options.untie = options_.untie;
    options.strict = options_.strict;
    parts_.push_back({folder, name, convert_weights(folder, index, staged_.reserve(to), std::move(options))});
    stage_folder(folder, &index, depth);
  }

  std::optional<DType> new_dtype(const Index& index) const {
    // Libraries go on loading the old checkpoint, unless the new one replaces it or comes before it.
    if (is_in_place_ && &format_ != index.format && &format_ != &formats_.usual) return {};
    const auto is_quantized = [](const Entry& entry) { return entry.layout == layout::kQuantized; };
    if (options_.dtype || !options_.dequantize || std::ranges::none_of(index.entries, is_quantized))
      return options_.dtype;
    return DType::Float32;
  }

  /// `dtype` is for a config that is to name it.
  void stage_companion(const std::string& path, std::optional<DType> dtype) {
    const std::optional<std::string> updated = dtype ? updated_config(path, *dtype) : std::nullopt;
    if (is_in_place_ && !updated) return;
    if (!options_.overwrite && exists(target_ + path))
      return notes_.add("files", "Already in the target, and not replaced without the option overwrite", path);
    if (!is_in_place_) notes_.add("copied", "Copied", path);
    if (!updated) return staged_.copy(source_ + path, target_ + path, task_);
    staged_.write(target_ + path, *updated);
    notes_.add("config", "Updated to the dtype " + std::string(info(*dtype).name), path);
  }

  /// Nothing, if the file needs no change or cannot have one.
  std::optional<std::string> updated_config(const std::string& path, DType dtype) {
    const std::string json = read_settings(source_ + path);
    try {
      std::string updated = with_config_dtype(json, dtype);
      if (updated != json) return updated;
    } catch (const Error&) {
      notes_.add("config", "Not JSON in UTF-8, so any dtype in it is the old one", path);
    }
    return {};
  }

  const FormatTable& formats_;
  const Format& format_;
  const std::string source_;
  const std::string target_;
  const bool is_in_place_;
  ConvertOptions options_;
  Task& task_;
  StagedFiles staged_;
  Notes notes_;
  std::vector<Part> parts_;
};

/// Whether the source is the model of `folder`, and the destination is that model's name there.
bool replaces_model(const FormatTable& formats, const std::string& folder, const Index& index,
                    const Destination& destination) try {
  if (index.first_file.empty() || !is_same_folder(folder, folder_of(destination.path))) return false;
  const std::string located = locate_source(formats, folder);
  return name_in_folder(located) == name_in_folder(index.first_file) &&
         name_in_format(formats, located, *destination.format) == name_in_folder(destination.path);
} catch (const Error&) {
  return false;
}

/// Converts the checkpoint with none of its neighbours, except for a config that describes the result.
Report convert_alone(const FormatTable& formats, const Index& index, const std::string& to,
                     const ConvertOptions& options, Task& task) {
  const Destination destination = locate_destination(formats, to, options.write);
  const std::string folder = folder_of(index.first_file).empty() ? "./" : folder_of(index.first_file);
  if (!(options.dtype || options.dequantize) || !replaces_model(formats, folder, index, destination) ||
      !exists(folder + "config.json"))
    return convert_tensors(formats, index, to, options, task);
  return FolderConversion(formats, folder, destination, options, task).convert_with_config(index, to);
}

}  // namespace

Report convert_folder(const FormatTable& formats, const Index& index, const std::string& to,
                      const ConvertOptions& options, Task& task) {
  const Destination destination = locate_destination(formats, to, options.write);
  if (destination.is_in_named_folder)
    return FolderConversion(formats, index.path, destination, options, task).convert_model(index);
  const std::string folder = index.path + "/";
  const bool stays = is_same_folder(folder, folder_of(destination.path));
  const std::vector<std::string> left = stays ? std::vector<std::string>() : other_files(folder, &index);
  Report report = convert_alone(formats, index, to, options, task);
  for (const std::string& file : left) report.notes.add("files", "The folder's other files are not copied", file);
  return report;
}

std::optional<Report> convert_pipeline(const FormatTable& formats, const std::string& from, const std::string& to,
                                       const ConvertOptions& options, Task& task) {
  check_path(from);
  if (!is_folder(from) || !exists(from + "/" + kPipelineConfig)) return {};
  const Destination destination = locate_destination(formats, to, options.write);
  if (!destination.is_in_named_folder) return {};
  try {
    // Weights that have a usual name are the folder's own, and its subfolders go with them.
    locate_source(formats, from);
    return {};
  } catch (const Error& error) {
    if (error.code() != Code::Format) throw;
  }
  return FolderConversion(formats, from, destination, options, task).convert_pipeline();
}

Report convert_file(const FormatTable& formats, const Index& index, const std::string& to,
                    const ConvertOptions& options, Task& task) {
  if (!has_library_stem(index.path)) return convert_alone(formats, index, to, options, task);
  const Destination destination = locate_destination(formats, to, options.write);
  if (!destination.is_in_named_folder) return convert_alone(formats, index, to, options, task);
  const std::string folder = folder_of(destination.path);
  const std::string name = name_in_format(formats, index.path, *destination.format);
  NewFolders made;
  made.make(absolute_path(folder));
  Report report = convert_alone(formats, index, folder + name, options, task);
  made.keep(options.write.sync);
  return report;
}

}  // namespace tensorspan
