#include "core/checkpoint/convert/model_folder.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/checkpoint/convert/library_names.h"
#include "core/checkpoint/convert/model_config.h"
#include "core/checkpoint/module_state.h"
#include "core/checkpoint/read/open.h"
#include "core/checkpoint/shards/shard_names.h"
#include "core/file/path.h"
#include "core/file/staged_files.h"
#include "core/os/file_status.h"
#include "core/os/folder.h"
#include "core/value/json.h"

namespace tensorspan {
namespace {

using FileNameSet = std::set<std::string>;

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

/// The subfolders that Sentence Transformers loads as the steps of a model.
FileNameSet listed_modules(const std::string& folder) {
  const std::string json = read_settings(folder + "modules.json");
  FileNameSet paths;
  try {
    const Value modules = parse_json(json);
    for (const Value& module : modules.children) {
      if (const Value* path = module.find("path")) paths.insert(path->text.substr(0, path->text.find('/')));
    }
  } catch (const Error&) {
    // There is no such list, or it is another program's.
  }
  return paths;
}

bool has_library_config(const std::string& folder) {
  return exists(folder + "config.json") || exists(folder + "adapter_config.json");
}

class FolderConversion {
 public:
  FolderConversion(const FormatTable& formats, const Index& index, const Destination& destination,
                   const ConvertOptions& options, Task& task)
      : formats_(formats),
        index_(index),
        format_(*destination.format),
        source_(index.path.ends_with('/') ? index.path : index.path + "/"),
        target_(folder_of(destination.path)),
        is_in_place_(is_same_folder(source_, target_)),
        options_(options),
        task_(task),
        staged_(options.write.sync) {
    options_.write.format = format_.name;
  }

  Report run() {
    const std::string located = locate_source(formats_, index_.path);
    const std::string name = name_in_format(formats_, located, format_);
    if (!options_.overwrite) check_vacant({.path = target_ + name, .format = &format_});
    if (name.starts_with("adapter_model.") && options_.write.max_shard_size &&
        exists(source_ + "adapter_config.json")) {
      options_.write.max_shard_size.reset();
      notes_.add("files", "Written as one file, since PEFT does not load shards", name);
    }
    if (is_in_place_ && index_.format != &format_)
      notes_.add("files", "The old checkpoint stays beside the new one", name_in_folder(located));
    staged_.make_folder(target_);
    stage_folder("", &index_, 0);

    // The weights take their place as the last step that can fail for their sake, and the other files follow at once.
    Report report = convert_weights("", index_, target_ + file_to_save(name), options_);
    staged_.commit();
    for (const auto& [folder, part] : parts_) {
      report.tensors += part.tensors;
      report.bytes += part.bytes;
      report.cast += part.cast;
      report.dequantized += part.dequantized;
      report.notes.add_all(part.notes, folder);
    }
    report.notes.add_all(notes_);
    return report;
  }

 private:
  /// The libraries look for a variant's shard index under a name that a save makes only when it is told to.
  std::string file_to_save(const std::string& name) const {
    const std::vector<std::string> indexes = index_names(name);
    const bool is_variant = indexes.size() > 1 && has_library_config(source_);
    return is_variant && options_.write.max_shard_size && format_.indexed_shards() ? indexes[1] : name;
  }

  // Below, `folder` is relative to both the source and the target, and is empty or ends with a slash.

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
      return stage_folder(folder, nullptr, depth);
    }
    const Index index = open_checkpoint(formats_, located);
    const std::string to = target_ + folder + name_in_format(formats_, located, format_);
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
    parts_.emplace_back(folder, convert_weights(folder, index, staged_.reserve(to), std::move(options)));
    stage_folder(folder, &index, depth);
  }

  std::optional<DType> new_dtype(const Index& index) const {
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
  const Index& index_;
  const Format& format_;
  const std::string source_;
  const std::string target_;
  const bool is_in_place_;
  ConvertOptions options_;
  Task& task_;
  StagedFiles staged_;
  Notes notes_;
  /// The reports of the subfolders' checkpoints.
  std::vector<std::pair<std::string, Report>> parts_;
};

}  // namespace

Report convert_folder(const FormatTable& formats, const Index& index, const std::string& to,
                      const ConvertOptions& options, Task& task) {
  const Destination destination = locate_destination(formats, to, options.write);
  if (destination.is_in_named_folder) return FolderConversion(formats, index, destination, options, task).run();
  const std::string folder = index.path + "/";
  const bool stays = is_same_folder(folder, folder_of(destination.path));
  const std::vector<std::string> left = stays ? std::vector<std::string>() : other_files(folder, &index);
  Report report = convert_tensors(formats, index, to, options, task);
  for (const std::string& file : left) report.notes.add("files", "The folder's other files are not copied", file);
  return report;
}

Report convert_file(const FormatTable& formats, const Index& index, const std::string& to,
                    const ConvertOptions& options, Task& task) {
  if (!has_library_stem(index.path)) return convert_tensors(formats, index, to, options, task);
  const Destination destination = locate_destination(formats, to, options.write);
  if (!destination.is_in_named_folder) return convert_tensors(formats, index, to, options, task);
  const std::string folder = folder_of(destination.path);
  const std::string name = name_in_format(formats, index.path, *destination.format);
  NewFolders made;
  made.make(absolute_path(folder));
  Report report = convert_tensors(formats, index, folder + name, options, task);
  made.keep(options.write.sync);
  return report;
}

}  // namespace tensorspan
