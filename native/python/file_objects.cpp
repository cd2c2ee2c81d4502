#include "python/file_objects.h"

#include <algorithm>
#include <cerrno>

#include "core/file/local_file.h"
#include "core/file/memory_file.h"
#include "python/task.h"

namespace tensorspan::python {
namespace {

/// A longer read is made in steps, since each step's bytes are in memory twice.
constexpr size_t kMostReadAtOnce = size_t{8} << 20;

Ref attribute(PyObject* contents, const char* name) { return Ref(PyObject_GetAttrString(contents, name)); }

class FileObject final : public File {
 public:
  FileObject(std::string name, PyObject* contents)
      : File(std::move(name), static_cast<uint64_t>(to_integer(attribute(contents, "size").get())), Access::Serial),
        contents_(contents) {}

  FilePtr open_beside(const std::string& name) const override {
    FilePtr file;
    int error = 0;
    call_python([&] {
      const Ref contents(PyObject_CallMethod(contents_, "open_beside", "y#", name.data(), std::ssize(name)));
      if (PyLong_Check(contents.get())) {
        error = static_cast<int>(to_integer(contents.get()));
      } else if (contents.get() != Py_None) {
        file = to_file(contents.get());
      }
    });
    if ((errno = error) != 0) fail_file("open", name);
    return file ? file : File::open_beside(name);
  }

 private:
  size_t read_checked(uint64_t offset, std::span<std::byte> out) const override {
    size_t done = 0;
    call_python([&] {
      while (done < out.size()) {
        const size_t size = std::min(out.size() - done, kMostReadAtOnce);
        const Ref result(PyObject_CallMethod(contents_, "read", "Kn", static_cast<unsigned long long>(offset + done),
                                             static_cast<Py_ssize_t>(size)));
        const Bytes bytes(result.get());
        if (bytes.span().empty()) return;
        if (bytes.span().size() > size)
          fail(Code::File, "Cannot read ", path(), ": it gave more bytes than were asked for.");
        std::ranges::copy(bytes.span(), out.subspan(done).begin());
        done += bytes.span().size();
      }
    });
    return done;
  }

  PyObject* contents_;
};

}  // namespace

FilePtr to_file(PyObject* contents) {
  const std::string name(to_text(attribute(contents, "name").get()));
  const Ref held = attribute(contents, "held");
  if (held.get() == Py_None) return std::make_shared<FileObject>(name, contents);
  if (!PyLong_Check(held.get())) return std::make_shared<MemoryFile>(name, Bytes(held.get()).span());
  Descriptor own = os::duplicate(static_cast<int>(to_integer(held.get())));
  if (!own) fail_file("open", name);
  return LocalFile::adopt(std::move(own), name);
}

}  // namespace tensorspan::python
