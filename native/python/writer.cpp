#include "core/base/process_local.h"
#include "core/checkpoint/convert/convert.h"
#include "core/checkpoint/write/save_stream.h"
#include "core/checkpoint/write/write.h"
#include "core/file/file_output.h"
#include "core/formats/table.h"
#include "python/items.h"
#include "python/task.h"

namespace tensorspan::python {
namespace {

/// zstd's high levels take a second for what is otherwise brief.
constexpr double kCostOfCompressing = 16;
/// The most that one call of a file object's `write` is given.
constexpr uint64_t kChunkSize = uint64_t{4} << 20;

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

/// The arguments that each kind of save starts with.
struct SaveArguments {
  explicit SaveArguments(Arguments arguments)
      : path(to_path(arguments[0])),
        options(parse_write_options(to_value(arguments[3]))),
        root(to_root(arguments[1])),
        items(take_items(arguments[2])) {}

  std::string path;
  WriteOptions options;
  Value root;
  std::vector<CompactItem> items;
};

Ref save(PyObject*, Arguments arguments) {
  SaveArguments given(arguments);
  Task task;
  run_task(task, Length::Long, arguments[4],
           [&] { save_checkpoint(formats(), given.path, std::move(given.root), given.items, given.options, task); });
  return none();
}

Ref save_one_file(PyObject*, Arguments arguments) {
  SaveArguments given(arguments);
  Task task;
  run_task(task, Length::Long, Py_None, [&] {
    FileOutput output(given.path, given.options.sync);
    save_checkpoint(formats(), output, std::move(given.root), given.items, given.options, task);
    output.commit(given.options.sync);
  });
  return none();
}

std::unique_ptr<SaveStream> open_stream(SaveArguments& given) {
  Task task;
  std::unique_ptr<SaveStream> stream;
  run_task(task, Length::Long, Py_None, [&] {
    stream =
        std::make_unique<SaveStream>(formats(), given.path, std::move(given.root), given.items, given.options, task);
  });
  return stream;
}

Ref read_bytes(SaveStream& stream, uint64_t size, PyObject* progress) {
  Ref bytes(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  const std::span out(reinterpret_cast<std::byte*>(PyBytes_AsString(bytes.get())), size);
  Task task;
  run_task(task, Length::Long, progress, [&] { stream.read(out, task); });
  return bytes;
}

Ref serialize(PyObject*, Arguments arguments) {
  SaveArguments given(arguments);
  const std::unique_ptr<SaveStream> stream = open_stream(given);
  return read_bytes(*stream, stream->size(), arguments[4]);
}

Ref save_in_chunks(PyObject*, Arguments arguments) {
  SaveArguments given(arguments);
  const std::unique_ptr<SaveStream> stream = open_stream(given);
  const unsigned long long size = stream->size();
  for (uint64_t done = 0; done < size; done += kChunkSize) {
    if (PyErr_CheckSignals() != 0) throw Raised{};
    const Ref chunk = read_bytes(*stream, std::min<uint64_t>(kChunkSize, size - done), Py_None);
    const Ref ignored(PyObject_CallFunction(arguments[4], "OK", chunk.get(), size));
  }
  return none();
}

Ref convert(PyObject*, Arguments arguments) {
  const Index* index = PyBytes_Check(arguments[0]) ? nullptr : &Box<Index>::of(arguments[0]);
  const std::string source = index ? "" : to_path(arguments[0]);
  const std::string target = to_path(arguments[1]);
  const ConvertOptions options = parse_convert_options(to_value(arguments[2]));
  Task task;
  Value report;
  run_task(task, Length::Long, arguments[3], [&] {
    report = index ? convert_checkpoint(formats(), *index, target, options, task)
                   : convert_checkpoint(formats(), source, target, options, task);
  });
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
                           method<save_one_file, 4>("save_one_file"),
                           method<serialize, 5>("serialize"),
                           method<save_in_chunks, 5>("save_in_chunks"),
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
