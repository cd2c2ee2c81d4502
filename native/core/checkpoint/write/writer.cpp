#include "core/checkpoint/rules.h"
#include "core/checkpoint/write/file_set.h"
#include "core/checkpoint/write/save.h"
#include "core/checkpoint/write/write.h"
#include "core/item/download.h"
#include "core/item/text_array.h"
#include "core/quant/quant.h"

namespace tensorspan {

namespace {

/// A writer makes a flat checkpoint, which has no place for lists.
void check_text_storable(const Abilities& abilities, const Item& array) {
  if (!abilities.holds_text) {
    fail(Code::Unsupported, abilities.title, " has no arrays of text. Use save, which keeps them as lists, or npz.");
  }
  if (const std::string reason = text_array::why_not_padded(array); !reason.empty()) fail(Code::Unsupported, reason);
}

}  // namespace

struct Writer::State {
  std::string path;
  Contents contents;
  /// The file set is emptied once the writer has ended, so that a failed writer frees its disk space at once.
  std::optional<FileSet> files;
  std::unordered_set<std::string> names;
  /// How many items the current file has, and their bytes.
  size_t count = 0;
  uint64_t filled = 0;

  FileSet& open_files() {
    if (!files) fail(Code::InvalidArgument, "The writer of ", path, " has finished or failed.");
    return *files;
  }

  void begin_file() {
    contents.metadata = files->metadata();
    files->writer().begin(contents, {});
    count = 0;
    filled = 0;
  }

  template <typename Work>
  void end_on_failure(const std::string* name, Work&& work) {
    try {
      open_files().explain(name, work);
    } catch (...) {
      files.reset();
      throw;
    }
  }
};

Writer::Writer(const FormatTable& formats, const std::string& path, const WriteOptions& options)
    : state_(std::make_unique<State>()) {
  state_->path = path;
  state_->files.emplace(formats, path, options).explain(nullptr, [&] { state_->begin_file(); });
}

Writer::~Writer() = default;

void Writer::add(const std::string& name, const Item& item, const std::optional<Encoding>& encoding, Task& task) {
  State& state = *state_;
  FileSet& files = state.open_files();
  const Encoding chosen = encoding.value_or(files.encoding());
  files.explain(&name, [&] {
    check_item(item);
    if (item.is_text()) check_text_storable(files.abilities(), item);
    check_storable(files.writer(), name, item, chosen);
    if (!state.names.insert(name).second) fail(Code::InvalidArgument, "that name has been added already.");
  });
  const uint64_t size = byte_length_of(item);
  task.total_bytes += size;
  state.end_on_failure(&name, [&] {
    if (files.starts_shard(state.count, state.filled, size)) {
      files.next_shard(task);
      state.begin_file();
    }
    files.writer().add(name, fit_for_writing(item, task), chosen, task);
    files.record(name, size);
  });
  ++state.count;
  state.filled += size;
}

void Writer::finish(Task& task) {
  state_->end_on_failure(nullptr, [&] { state_->files->commit({}, task); });
  state_->files.reset();
}

}  // namespace tensorspan
