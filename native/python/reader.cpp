#include <algorithm>
#include <set>

#include "core/checkpoint/read/access.h"
#include "core/checkpoint/read/open.h"
#include "core/checkpoint/read/placement.h"
#include "core/formats/table.h"
#include "core/value/typed.h"
#include "python/file_objects.h"
#include "python/items.h"
#include "python/task.h"

namespace tensorspan::python {
namespace {

using Self = Box<Index>;

size_t to_position(const Index& index, PyObject* object) {
  const auto position = static_cast<size_t>(to_integer(object));
  if (position >= index.entries.size()) fail(Code::InvalidArgument, index.path, " has no tensor ", position, ".");
  return position;
}

/// Judges a read by the bytes that it must go through, which for a tensor that is only mapped are none.
Length length_of_read(const Index& index, std::span<const size_t> positions, const ReadOptions& options) {
  const File::Access access = access_of(index);
  if (access == File::Access::Serial) return Length::Long;
  const bool maps = options.raw == RawAccess::Map && access == File::Access::Local;
  double bytes = 0;
  for (const size_t position : positions) {
    const Entry& entry = index.entries[position];
    const bool may_only_map = maps && !entry.is_sparse() && !entry.assemble && !(options.verify && entry.verify);
    for (const StoredPart& part : entry.parts) {
      if (part.has_unknown_length) return Length::Long;
      const size_t item_size = info(part.dtype).item_size;
      const bool is_raw = !part.pieces && !part.chunks && !part.is_big_endian && part.offset % item_size == 0;
      if (may_only_map && is_raw && !(options.verify && part.checksum)) continue;
      auto size = static_cast<double>(item_size);
      for (const int64_t dim : part.shape) size *= static_cast<double>(dim);
      bytes += size;
    }
    if (bytes > kBriefBytes) return Length::Long;
  }
  return Length::Brief;
}

Ref open_reader(PyObject*, Arguments arguments) {
  const FilePtr file = PyBytes_Check(arguments[0]) ? nullptr : to_file(arguments[0]);
  const std::string path = file ? "" : to_path(arguments[0]);
  Index index;
  Task task;
  run_task(task, file && file->access() == File::Access::Serial ? Length::Long : Length::Brief, Py_None,
           [&] { index = file ? open_checkpoint(formats(), file) : open_checkpoint(formats(), path); });
  return Self::make(std::move(index));
}

Ref summary(PyObject* self, Arguments) {
  const Index& index = Self::of(self);
  const Format& format = *index.format;
  const Value types =
      format.unusual_metadata_types ? format.unusual_metadata_types(index.metadata) : Value::of(Value::Kind::Dict);
  return tuple_of(from_text(format.name), from_text(index.version), from_value(unpacked_metadata(index.metadata)),
                  from_value(types));
}

Ref names(PyObject* self, Arguments) {
  const Index& index = Self::of(self);
  return make_list(index.entries.size(), [&](size_t at) { return from_text(index.entries[at].name); });
}

Ref devices(PyObject* self, Arguments) {
  std::set<std::string_view> distinct;
  for (const Entry& entry : Self::of(self).entries)
    distinct.insert(entry.device.empty() ? std::string_view("cpu") : entry.device);
  auto next = distinct.begin();
  return make_list(distinct.size(), [&](size_t) { return from_text(*next++); });
}

Ref describe(PyObject* self, Arguments arguments) {
  const Index& index = Self::of(self);
  return from_value(describe_entry(index, to_position(index, arguments[0])));
}

/// Numbers a structure's items from 0, and gathers the entries that they stand for, each once.
class Renumbering {
 public:
  explicit Renumbering(const Index& index) : index_(index), numbers_(index.entries.size(), -1) {}

  std::vector<size_t> positions;

  void apply(Value& value) {
    for (Value& child : value.children) apply(child);
    if (!value.is(Value::Kind::Item)) return;
    const auto named = static_cast<size_t>(value.integer);
    const size_t position = index_.entries.at(named).alias_of.value_or(named);
    if (numbers_.at(position) < 0) {
      numbers_[position] = static_cast<int64_t>(positions.size());
      positions.push_back(position);
    }
    value.integer = numbers_[position];
  }

 private:
  const Index& index_;
  std::vector<int64_t> numbers_;
};

/// Whether `root` is a dict from text to the items 0, 1, 2 and so on.
bool is_list_of_names(const Value& root) {
  for (size_t at = 0; at + 1 < root.children.size(); at += 2) {
    const Value& key = root.children[at];
    const Value& child = root.children[at + 1];
    if (!key.is(Value::Kind::Text) || !is_utf8(key.text)) return false;
    if (!child.is(Value::Kind::Item) || child.origin || key.origin || static_cast<size_t>(child.integer) != at / 2)
      return false;
  }
  return root.is(Value::Kind::Dict) && !root.origin;
}

Ref structure(PyObject* self, Arguments) {
  const Index& index = Self::of(self);
  if (!index.structure &&
      std::ranges::none_of(index.entries, [](const Entry& entry) { return entry.alias_of.has_value(); })) {
    auto* range = reinterpret_cast<PyObject*>(&PyRange_Type);
    return tuple_of(names(self, {}), Ref(PyObject_CallFunction(range, "n", std::ssize(index.entries))));
  }
  Value root = structure_of(index);
  Renumbering renumbering(index);
  renumbering.apply(root);
  const std::vector<size_t>& positions = renumbering.positions;
  const auto key = [&](size_t at) { return from_text(root.children[2 * at].text); };
  return tuple_of(is_list_of_names(root) ? make_list(positions.size(), key) : from_value(root),
                  make_list(positions.size(), [&](size_t at) { return Ref(PyLong_FromSize_t(positions[at])); }));
}

Ref read(PyObject* self, Arguments arguments) {
  const Index& index = Self::of(self);
  const auto positions = to_vector(arguments[0], [&](PyObject* each) { return to_position(index, each); });
  const ReadOptions options{.verify = to_bool(arguments[1]),
                            .raw = to_bool(arguments[2]) ? RawAccess::Map : RawAccess::Read};
  Task task;
  std::vector<Item> items;
  const Placement placement(arguments[3] == Py_None ? Value{} : to_value(arguments[3]));
  run_task(task, placement.is_host() ? length_of_read(index, positions, options) : Length::Long, arguments[4],
           [&] { items = read_placed(index, positions, placement, options, task); });
  return make_list(items.size(), [&](size_t at) { return from_item(std::move(items[at])); });
}

Ref verify(PyObject* self, Arguments arguments) {
  const Index& index = Self::of(self);
  Task task;
  Verified verified;
  run_task(task, Length::Long, arguments[0], [&] { verified = verify_checkpoint(index, task); });
  return tuple_of(Ref(PyLong_FromSize_t(verified.checked)), Ref(PyLong_FromSize_t(verified.unchecked)));
}

PyMethodDef methods[] = {
    method<summary, 0>("summary"),     method<names, 0>("names"),
    method<devices, 0>("devices"),     method<describe, 1>("describe"),
    method<structure, 0>("structure"), method<read, 5>("read"),
    method<verify, 1>("verify"),       {},
};
PyMethodDef functions[] = {method<open_reader, 1>("open_reader"), {}};

}  // namespace

void define_reader(PyObject* module) {
  Self::define(module, "tensorspan._native.Reader", {{Py_tp_methods, methods}});
  add_functions(module, functions);
}

}  // namespace tensorspan::python
