#include "python/frames.h"

#include <algorithm>
#include <set>

#include "core/base/protocol.h"
#include "core/cuda/context.h"
#include "core/cuda/foreign.h"
#include "core/dlpack/dlpack.h"
#include "core/link/copied_tensors.h"
#include "core/link/device_share.h"
#include "core/link/share.h"
#include "core/memory/stats.h"

namespace tensorspan::python {
namespace {

/// The hook that `set_before_frame` was given. It is never freed.
PyObject* before_frame = nullptr;

bool must_run_before_frame() { return before_frame != nullptr && has_shared_exports(); }

Ref set_before_frame(PyObject*, Arguments arguments) {
  before_frame = Py_NewRef(arguments[0]);
  return none();
}

/// Whether the message tells the host that the device work before it has succeeded, as RESULT, DONE and CALLBACK do.
bool implies_success(std::span<const std::byte> body) {
  // An array's header comes first, and then the kind.
  const int kind = body.size() > 1 ? static_cast<int>(body[1]) : 0;
  return kind == protocol::Kind::kResult || kind == protocol::Kind::kDone || kind == protocol::Kind::kCallback;
}

/// Streams never cross processes, so the host may only hear of work that has ended.
void finish_device_work(const std::vector<Tensor>& tensors, bool must_succeed) {
  try {
    const bool had_loans = cuda::may_have_library_work();
    cuda::finish_library_work();
    std::set<int> devices;
    for (const Tensor& tensor : tensors) devices.insert(tensor.device());
    devices.erase(kHost);
    for (const int device : devices) cuda::synchronize(device);
    if (had_loans) cuda::check_no_mapping_lost();
  } catch (const Error&) {
    if (must_succeed) throw;
  }
}

/// Moves the tensors out of a Python list.
std::vector<Tensor> take_all(PyObject* list) {
  const Py_ssize_t count = PyList_Size(list);
  if (count < 0) throw Raised{};
  std::vector<Tensor> tensors;
  for (Py_ssize_t i = 0; i < count; ++i) tensors.push_back(Box<Tensor>::of(PyList_GetItem(list, i)));
  if (PyList_SetSlice(list, 0, count, nullptr) != 0) throw Raised{};
  return tensors;
}

Ref pack_copies(PyObject*, Arguments arguments) {
  CopiedTensors copies = pack_copied_tensors(take_all(arguments[0]), static_cast<size_t>(to_integer(arguments[1])));
  const Ref records = from_bytes(std::as_bytes(std::span(copies.records)));
  return Ref(PyTuple_Pack(2, wrap_all(copies.blocks).get(), records.get()));
}

Ref unpack_copies(PyObject*, Arguments arguments) {
  const std::vector<Tensor> blocks = take_all(arguments[0]);
  for (const Tensor& block : blocks) count_copy(block.byte_length());
  std::vector<Tensor> tensors = unpack_copied_tensors(blocks, Bytes(arguments[1]).span());
  return wrap_all(tensors);
}

PyMethodDef functions[] = {method<pack_copies, 2>("pack_copied_tensors"),
                           method<unpack_copies, 2>("unpack_copied_tensors"),
                           method<set_before_frame, 1>("set_before_frame"),
                           {}};

}  // namespace

bool may_have_queued_work() { return cuda::may_have_library_work() || must_run_before_frame(); }

void pack_head(Link& link, PyObject* list, std::span<const std::byte> body, std::vector<std::byte>& head) {
  const Py_ssize_t count = PyList_Size(list);
  if (count < 0) throw Raised{};
  std::vector<Tensor> tensors;
  if (count > 0) {
    tensors.reserve(static_cast<size_t>(count));
    for (Py_ssize_t i = 0; i < count; ++i) {
      PyObject* const entry = PyList_GetItem(list, i);
      if (Py_TYPE(entry) != Box<Tensor>::type && PyObject_HasAttrString(entry, "settle") != 0) {
        const Ref settled(PyObject_CallMethod(entry, "settle", "(O)", list));
      }
      tensors.push_back(Box<Tensor>::of(PyList_GetItem(list, i)));
    }
    if (PyList_SetSlice(list, 0, count, nullptr) != 0) throw Raised{};
  }
  if (cuda::may_have_library_work() ||
      std::ranges::any_of(tensors, [](const Tensor& tensor) { return tensor.device() != kHost; })) [[unlikely]] {
    without_gil([&] {
      finish_device_work(tensors, implies_success(body));
      share_on_devices(tensors);
    });
  }
  if (count > 0) share_all(tensors);
  if (must_run_before_frame()) [[unlikely]] {
    try {
      const Ref finished(PyObject_CallNoArgs(before_frame));
    } catch (const Raised&) {
      // If the hook's exception failed this frame, it would also fail the frame that reports it, and leave the call
      // unanswered.
      if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw;
      PyErr_WriteUnraisable(before_frame);
    }
  }
  link.pack(std::move(tensors), body.size(), head);
}

Ref wrap_all(std::vector<Tensor>& tensors) {
  Ref tuple(PyTuple_New(static_cast<Py_ssize_t>(tensors.size())));
  Py_ssize_t index = 0;
  for (Tensor& tensor : tensors) PyTuple_SetItem(tuple.get(), index++, Box<Tensor>::make(std::move(tensor)).release());
  return tuple;
}

Ref to_frame(Link::Received received) {
  const Ref body = from_bytes(received.body);
  const Ref tensors = received.refusal ? make_error(*received.refusal) : wrap_all(received.tensors);
  return Ref(PyTuple_Pack(2, tensors.get(), body.get()));
}

void define_frames(PyObject* module) { add_functions(module, functions); }

}  // namespace tensorspan::python
