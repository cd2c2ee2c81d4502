#include "python/file_objects.h"

#include <algorithm>
#include <cerrno>

#include "core/file/local_file.h"
#include "python/with_gil.h"

namespace tensorspan::python {
namespace {

/// A longer read is made in steps, since each step's bytes are in memory twice.
constexpr size_t kMostReadAtOnce = size_t{8} << 20;

std::string name_of(PyObject* contents) {
  return std::string(to_text(Ref(PyObject_GetAttrString(contents, "name")).get()));
}

int64_t number_of(PyObject* contents, const char* attribute) {
  return to_integer(Ref(PyObject_GetAttrString(contents, attribute)).get());
}

class FileObject final : public File {
 public:
  explicit FileObject(PyObject* contents)
      : File(name_of(contents), static_cast<uint64_t>(number_of(contents, "size")), Access::Serial),
        contents_(hold(Ref(Py_NewRef(contents)))) {}

  FilePtr open_beside(const std::string& name) const override {
    FilePtr file;
    with_gil([&] {
      const Ref contents(PyObject_CallMethod(contents_.get(), "open_beside", "O", from_text(name).get()));
      if (PyLong_Check(contents.get())) {
        errno = static_cast<int>(to_integer(contents.get()));
        fail_file("open", name);
      }
      if (contents.get() != Py_None) file = to_file(contents.get());
    });
    return file ? file : File::open_beside(name);
  }

 private:
  size_t read_checked(uint64_t offset, std::span<std::byte> out) const override {
    size_t done = 0;
    with_gil([&] {
      while (done < out.size()) {
        const size_t size = std::min(out.size() - done, kMostReadAtOnce);
        const Ref result(PyObject_CallMethod(contents_.get(), "read", "Kn",
                                             static_cast<unsigned long long>(offset + done),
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

  Held contents_;
};

}  // namespace

FilePtr to_file(PyObject* contents) {
  const auto fd = static_cast<int>(number_of(contents, "descriptor"));
  if (fd < 0) return std::make_shared<FileObject>(contents);
  const std::string name = name_of(contents);
  Descriptor own = os::duplicate(fd);
  if (!own) fail_file("open", name);
  return LocalFile::adopt(std::move(own), name);
}

}  // namespace tensorspan::python
