#include "core/base/process_local.h"
#include "core/checkpoint/convert/convert.h"
#include "core/checkpoint/write/write.h"
#include "core/formats/table.h"
#include "python/items.h"
#include "python/task.h"

namespace tensorspan::python {
namespace {

/// zstd's high levels take a second for what is otherwise brief.
constexpr double kCostOfCompressing = 16;

/// The value inside a Python `Writer`.
class WriterOwner {
 public:
  struct Open {
    Open(const std::string& path, const WriteOptions& options)
        : writer(formats(), path, options), encoding(options.encoding) {}

    Writer writer;
    Encoding encoding;
    /// One for the whole file, so that progress goes on from item to item.
    Task task;
  };

  explicit WriterOwner(std::unique_ptr<Open> open) : open_(std::move(open)) {}
  WriterOwner(WriterOwner&&) = default;
  ~WriterOwner() { close(); }

  Open& get() const {
    if (!open_ || fork_detector_.inherited()) fail(Code::Disposed, "The writer has ended.");
    return *open_;
  }

  void close() {
    // Aborting in a forked child would remove its parent's files.
    if (fork_detector_.inherited()) static_cast<void>(open_.release());
    open_.reset();
  }

 private:
  std::unique_ptr<Open> open_;
  ForkDetector fork_detector_;
};

using Self = Box<WriterOwner>;

Value to_root(PyObject* object) {
  if (!PyList_Check(object)) return to_value(object);
  const Py_ssize_t count = PyList_Size(object);
  Value dict = Value::of(Value::Kind::Dict);
  dict.children.reserve(2 * static_cast<size_t>(count));
  for (Py_ssize_t at = 0; at < count; ++at) {
    dict.append(std::string(to_text(PyList_GetItem(object, at))), Value::from_item(static_cast<size_t>(at)));
  }
  return dict;
}

/// Empties the list as it goes, so that each item takes the memory that the last one has left.
std::vector<CompactItem> take_items(PyObject* list) {
  const Py_ssize_t count = PyList_Size(list);
  if (count < 0) throw Raised{};
  std::vector<CompactItem> items;
  items.reserve(static_cast<size_t>(count));
  for (Py_ssize_t at = 0; at < count; ++at) {
    PyObject* const item = PyList_GetItem(list, at);
    items.push_back(PyTuple_CheckExact(item) ? CompactItem(to_item(item)) : CompactItem(Box<Tensor>::of(item)));
    PyList_SetItem(list, at, none().release());
  }
  return items;
}

Ref save(PyObject*, Arguments arguments) {
  const std::string path = to_path(arguments[0]);
  const WriteOptions options = parse_write_options(to_value(arguments[3]));
  Value root = to_root(arguments[1]);
  const std::vector<CompactItem> items = take_items(arguments[2]);
  Task task;
  run_task(task, Length::Long, arguments[4],
           [&] { save_checkpoint(formats(), path, std::move(root), items, options, task); });
  return none();
}

Ref convert(PyObject*, Arguments arguments) {
  const Index& index = Box<Index>::of(arguments[0]);
  const std::string target = to_path(arguments[1]);
  const ConvertOptions options = parse_convert_options(to_value(arguments[2]));
  Task task;
  Value report;
  run_task(task, Length::Long, arguments[3],
           [&] { report = convert_checkpoint(formats(), index, target, options, task); });
  return from_value(report);
}

Ref list_names_to_rename(PyObject*, Arguments arguments) {
  const Index& index = Box<Index>::of(arguments[0]);
  const ConvertOptions options = parse_convert_options(to_value(arguments[1]));
  Value names;
  without_gil([&] { names = names_to_rename(index, options); });
  return from_value(names);
}

Ref open_writer(PyObject*, Arguments arguments) {
  const std::string path = to_path(arguments[0]);
  const WriteOptions options = parse_write_options(to_value(arguments[1]));
  std::unique_ptr<WriterOwner::Open> open;
  without_gil([&] { open = std::make_unique<WriterOwner::Open>(path, options); });
  return Self::make(std::move(open));
}

Ref add(PyObject* self, Arguments arguments) {
  WriterOwner::Open& open = Self::of(self).get();
  const std::string name(to_text(arguments[0]));
  const Item item = to_item(arguments[1]);
  std::optional<Encoding> encoding;
  if (arguments[2] != Py_None) encoding = parse_encoding(to_value(arguments[2]), open.encoding);
  double cost = 0;
  for (const Item::Part& part : item.parts) cost += static_cast<double>(part.tensor.byte_length());
  if (encoding.value_or(open.encoding).level) cost *= kCostOfCompressing;
  run_task(open.task, cost > kBriefBytes ? Length::Long : Length::Brief, arguments[3],
           [&] { open.writer.add(name, item, encoding, open.task); });
  return none();
}

Ref finish(PyObject* self, Arguments arguments) {
  WriterOwner::Open& open = Self::of(self).get();
  run_task(open.task, Length::Long, arguments[0], [&] { open.writer.finish(open.task); });
  return none();
}

Ref close(PyObject* self, Arguments) {
  WriterOwner& owner = Self::of(self);
  without_gil([&] { owner.close(); });
  return none();
}

PyMethodDef methods[] = {method<add, 4>("add"), method<finish, 1>("finish"), method<close, 0>("close"), {}};
PyMethodDef functions[] = {method<save, 5>("save"),
                           method<convert, 4>("convert"),
                           method<list_names_to_rename, 2>("names_to_rename"),
                           method<open_writer, 2>("open_writer"),
                           {}};

}  // namespace

void define_writer(PyObject* module) {
  Self::define(module, "tensorspan._native.Writer", {{Py_tp_methods, methods}});
  add_functions(module, functions);
}

}  // namespace tensorspan::python
