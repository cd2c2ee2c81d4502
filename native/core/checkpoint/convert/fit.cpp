#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <set>

#include "core/checkpoint/convert/conversion.h"
#include "core/checkpoint/convert/library_names.h"
#include "core/checkpoint/rules.h"
#include "core/checkpoint/write/file_set.h"
#include "core/checkpoint/write/save.h"
#include "core/file/path.h"
#include "core/os/folder.h"
#include "core/quant/quant.h"
#include "core/value/origin.h"

namespace tensorspan {
namespace {

constexpr size_t kReasonsShown = 20;

/// The tensors that cannot be converted, by reason.
class Refusals {
 public:
  void add(Code code, const std::string& reason, const std::string& name) {
    if (count_++ == 0) code_ = code;
    auto group = std::ranges::find(groups_, reason, &Group::reason);
    if (group == groups_.end() && groups_.size() == kReasonsShown) return void(++unlisted_);
    if (group == groups_.end()) group = groups_.insert(group, {reason, {}});
    group->names.push_back(name);
  }

  void raise(const Conversion& conversion) const {
    if (count_ == 0) return;
    if (count_ == 1) {
      fail(code_, "Cannot convert ", quote(groups_[0].names[0]), " of ", conversion.index.path, ": ", groups_[0].reason,
           " To leave it out, use the option exclude.");
    }
    std::string list;
    for (const Group& group : groups_) list += "\n  " + some_of(group.names) + ": " + group.reason;
    if (unlisted_ > 0) list += "\n  and " + std::to_string(unlisted_) + " more, for other reasons.";
    // The message leaves out the paths, so that no line break in it comes from a file's name.
    fail(code_, "Cannot convert ", count_, " tensors to ", conversion.destination.format->name, ":", list,
         "\nTo leave tensors out, use the option exclude.");
  }

 private:
  struct Group {
    std::string reason;
    std::vector<std::string> names;
  };
  std::vector<Group> groups_;
  size_t count_ = 0;
  size_t unlisted_ = 0;
  Code code_ = Code::Unsupported;
};

/// A sentence that names the formats which hold quantized tensors in their default versions.
std::string formats_for_quantized(const FormatTable& formats) {
  std::set<std::string_view> titles;
  for (const Format* format : formats.rows) {
    if (const Abilities abilities = format->abilities(""); abilities.holds_quantized) titles.insert(abilities.title);
  }
  std::string list;
  for (size_t left = titles.size(); const std::string_view title : titles) {
    --left;
    list.append(title).append(left > 1 ? ", " : left == 1 ? " and " : "");
  }
  return list + " hold quantized tensors.";
}

/// Finds what the target cannot hold, by asking a writer of the target's format that is given nothing to write.
class Fitter {
 public:
  explicit Fitter(Conversion& conversion)
      : conversion_(conversion),
        format_(*conversion.destination.format),
        notes_(conversion.notes),
        probe_(conversion.formats, conversion.target, conversion.write),
        abilities_(probe_.abilities()) {}

  void fit() {
    for (const size_t position : conversion_.naming.order) fit_item(position);
    refusals_.raise(conversion_);
    for (const size_t position : conversion_.naming.order) note_storage(position);
    note_structure();
    note_lost_origins();
    if (format_.note_differences) format_.note_differences(conversion_.root, conversion_.write, notes_);
    note_metadata();
  }

 private:
  std::optional<Error> refusal_of(const std::string& name, const Description& item) {
    try {
      check_storable(probe_.writer(), name, item, probe_.encoding());
      return {};
    } catch (const Error& error) {
      return error;
    }
  }

  void fit_item(size_t position) {
    const Entry& entry = conversion_.index.entries[position];
    const std::string& name = conversion_.naming.names[position];
    Change& change = conversion_.changes[position];
    if (!entry.refusal.empty()) {
      // A damaged entry ends the conversion at once, whatever the target holds.
      if (entry.refusal_code == Code::Unsupported) return refusals_.add(entry.refusal_code, entry.refusal, name);
      fail(entry.refusal_code, "Cannot read ", quote(entry.name), " from ", conversion_.index.path, ": ",
           entry.refusal);
    }
    if (change.kind != Change::Kind::None) {
      const QuantType* blocks = find_quant_type(entry.dtype);
      if (entry.layout == layout::kQuantized && (blocks == nullptr || blocks->dequantize == nullptr)) {
        return refusals_.add(Code::Unsupported, quote(entry.dtype) + " cannot be dequantized.", name);
      }
    }
    Description item = conversion_.description(position);
    const std::optional<Error> refusal = refusal_of(name, item);
    if (!refusal) return;
    item.attributes = {};
    if (const std::optional<Error> remaining = refusal_of(name, item)) {
      return refusals_.add(remaining->code(), remaining->what() + remedy(name, std::move(item), change), name);
    }
    if (conversion_.options.strict) {
      return refusals_.add(refusal->code(), refusal->what() + std::string(" The option strict forbids dropping them."),
                           name);
    }
    change.drops_attributes = true;
    notes_.add("attributes", "Attributes are dropped, since " + std::string(format_.name) + " cannot hold them", name);
  }

  std::string remedy(const std::string& name, Description item, const Change& change) {
    const bool is_quantized = item.layout == layout::kQuantized;
    const std::optional<DType> dtype = find_dtype(item.dtype);
    if (is_quantized) item.layout = layout::kDense;
    item.dtype = info(DType::Float32).name;
    if (refusal_of(name, item)) return {};
    if (change.kind == Change::Kind::Quantize) return " " + formats_for_quantized(conversion_.formats);
    if (is_quantized) return " Use the option dequantize.";
    return dtype && is_castable(*dtype) ? " The option dtype casts floats." : "";
  }

  void note_storage(size_t position) {
    const Entry& entry = conversion_.index.entries[position];
    const WriteOptions& write = conversion_.write;
    if (!entry.device.empty() && entry.device != "cpu" && !abilities_.holds_devices) {
      notes_.add("devices", "The devices that tensors were saved from are not kept",
                 conversion_.naming.names[position]);
    }
    for (const StoredPart& part : entry.parts) {
      if (part.checksum && (!abilities_.holds_checksums || write.checksum == Algorithm::None)) {
        notes_.add("checksums", "The source's checksums are verified, but the target has none");
      }
      const bool is_compressed = part.encoding.find("zstd") != std::string::npos || part.encoding == "deflate";
      if (is_compressed && !write.encoding.level)
        notes_.add("compression", "The source is compressed, and the target is not");
    }
  }

  void note_structure() {
    const Value& root = conversion_.root;
    if (abilities_.holds_structure) return;
    if (!is_flat(root) && !root.is(Value::Kind::Item)) {
      notes_.add("nesting",
                 "Other libraries see flat tensors with dotted names, and tensorspan the nesting and plain values too");
    }
    size_t mentions = 0;
    for_each_position(root, [&](int64_t) { ++mentions; });
    const bool unties = abilities_.unties_aliases && is_flat(root);
    if (mentions > conversion_.naming.order.size()) {
      notes_.add(
          "ties",
          unties
              ? "Tied tensors are stored once, but load as independent tensors"
              : "Tied tensors are stored once, and without the option untie other libraries see only the first name");
    }
    const bool sorts = abilities_.sorts_names && is_flat(root);
    for (size_t at = 2; sorts && at < root.children.size(); at += 2) {
      if (root.children[at].text < root.children[at - 2].text)
        notes_.add("order", std::string(abilities_.title) + " sorts tensors by name");
    }
  }

  /// A flat dict or a bare tensor has a place for its origins only in a single file whose writer holds them.
  void note_lost_origins() {
    const Value& root = conversion_.root;
    const bool is_bare = root.is(Value::Kind::Item);
    if (!(is_bare || is_flat(root)) ||
        (probe_.writer().holds_origins() && !conversion_.write.max_shard_size && !probe_.needs_index()))
      return;
    const std::string message =
        "A flat checkpoint has no place for the Python class or the requires_grad of these tensors";
    if (is_bare && root.origin)
      notes_.add("objects", message, conversion_.naming.names[static_cast<size_t>(root.integer)]);
    if (!is_bare && root.origin && origin::state_of(root).find("_metadata"))
      notes_.add("objects", "A flat checkpoint has no place for a state dict's versions of its modules", "_metadata");
    for (size_t at = 0; at < root.children.size(); at += 2) {
      if (root.children[at + 1].origin) notes_.add("objects", message, root.children[at].text);
    }
  }

  void note_metadata() {
    if (!abilities_.shows_metadata) {
      const std::vector<Value>& pairs = conversion_.write.metadata.children;
      for (size_t at = 0; at < pairs.size(); at += 2) {
        notes_.add("metadata", "Metadata is kept where only tensorspan reads it", pairs[at].text);
      }
      return;
    }
    const Value stored = probe_.metadata();
    const std::vector<Value>& given = conversion_.write.metadata.children;
    for (size_t at = 1; at < given.size(); at += 2) {
      if (stored.children[at].kind == given[at].kind || !stored.children[at].is(Value::Kind::Text)) continue;
      notes_.add(
          "metadata",
          "Other libraries see JSON text for the metadata that " + std::string(format_.name) + " has no type for",
          given[at - 1].text);
    }
  }

  Conversion& conversion_;
  const Format& format_;
  Notes& notes_;
  FileSet probe_;
  const Abilities& abilities_;
  Refusals refusals_;
};

/// Drops all but the one tensor for a target that is a bare array. Under the option strict nothing is dropped, and the
/// target's writer refuses the rest.
void strip_to_array(Conversion& conversion) {
  const Format& format = *conversion.destination.format;
  const std::string name(format.name);
  const std::vector<size_t>& order = conversion.naming.order;
  if (order.size() != 1) {
    fail(Code::Unsupported, "Cannot save ", conversion.target, ": ", name, " holds exactly one tensor, and there are ",
         order.size(), ". Choose one with the option include, or write an ", format.archive_format->files.extension,
         " file.");
  }
  if (conversion.options.strict) return;
  if (!conversion.root.is(Value::Kind::Item) && !conversion.index.format->is_bare_array()) {
    conversion.notes.add(
        "nesting", "The tensor's name, and any values around it, are dropped, since " + name + " holds only the array");
    conversion.root = Value::from_item(order[0]);
  }
  const Value metadata = std::exchange(conversion.write.metadata, conversion.options.write.metadata);
  for (size_t at = 0; at < metadata.children.size(); at += 2) {
    conversion.notes.add("metadata", "Metadata is dropped, since " + name + " has no place for it",
                         metadata.children[at].text);
  }
}

}  // namespace

void fit_to_target(Conversion& conversion) {
  if (conversion.destination.format->is_bare_array()) strip_to_array(conversion);
  Fitter(conversion).fit();
}

void check_spares_program(const Index& source, const std::string& path) {
  std::error_code ignored;
  if (!is_program(source) || !std::filesystem::equivalent(source.first_file, path, ignored)) return;
  fail(Code::InvalidArgument, "Cannot save ", path,
       ": it is the source, a program whose code would be lost, since only ",
       "its weights are converted. Choose another target.");
}

void check_vacant(const Destination& destination) {
  const std::string folder = folder_of(destination.path);
  const std::string name = name_in_folder(destination.path);
  std::vector<std::string> found;
  if (exists(folder + name)) found.push_back(name);
  for (const std::string& file : index_names(name)) {
    if (exists(folder + file)) found.push_back(file);
  }
  if (os::can_list(folder)) {
    for (const std::string& file : list_folder(folder)) {
      if (set_name(file) == name) found.push_back(file);
    }
  }
  if (found.empty()) return;
  const std::string what = found == std::vector{name} ? "it exists" : "that would replace " + some_of(found);
  throw Error(Code::File, "Cannot save " + destination.path + ": " + what + ". Allow that with the option overwrite.",
              EEXIST);
}

}  // namespace tensorspan
