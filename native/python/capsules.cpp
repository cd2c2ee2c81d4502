#include "python/capsules.h"

#include "core/dlpack/dlpack.h"
#include "core/memory/stats.h"
#include "core/tensor/copy.h"
#include "core/tensor/private.h"
#include "python/devices.h"

namespace tensorspan::python {
namespace {

template <typename Managed>
struct Names;
template <>
struct Names<DLManagedTensorVersioned> {
  static constexpr const char* fresh = "dltensor_versioned";
  static constexpr const char* used = "used_dltensor_versioned";
};
template <>
struct Names<DLManagedTensor> {
  static constexpr const char* fresh = "dltensor";
  static constexpr const char* used = "used_dltensor";
};

/// The struct in a capsule that nobody has consumed, else null. Leaves a pending exception alone.
template <typename Managed>
Managed* unconsumed(PyObject* capsule) {
  if (!PyCapsule_IsValid(capsule, Names<Managed>::fresh)) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, Names<Managed>::fresh));
}

template <typename Managed>
Ref wrap(Managed* managed) {
  PyObject* capsule =
      PyCapsule_New(managed, Names<Managed>::fresh, [](PyObject* self) { run_deleter(unconsumed<Managed>(self)); });
  if (capsule == nullptr) run_deleter(managed);
  return Ref(capsule);
}

bool is_on_device(const DLManagedTensor& managed) { return managed.dl_tensor.device.device_type == kDLDeviceCuda; }
bool is_on_device(const DLManagedTensorVersioned& managed) {
  return managed.version.major == kDLPackMajor && managed.dl_tensor.device.device_type == kDLDeviceCuda;
}

/// The import waits for the device without the GIL, so the capsule is renamed first: no other thread can take it.
template <typename Managed>
Ref consume_on_device(PyObject* capsule, Managed* managed) {
  std::optional<Tensor> tensor;
  PyCapsule_SetName(capsule, Names<Managed>::used);
  try {
    without_gil([&] { tensor = import_dlpack(managed); });
  } catch (const std::exception&) {
    PyCapsule_SetName(capsule, Names<Managed>::fresh);
    throw;
  }
  return Box<Tensor>::make(std::move(*tensor));
}

template <typename Managed>
Ref consume(PyObject* capsule, Managed* managed) {
  if (is_on_device(*managed)) return consume_on_device(capsule, managed);
  Tensor tensor = import_dlpack(managed);
  PyCapsule_SetName(capsule, Names<Managed>::used);
  return Box<Tensor>::make(std::move(tensor));
}

Ref from_capsule(PyObject*, Arguments arguments) {
  if (auto* managed = unconsumed<DLManagedTensorVersioned>(arguments[0])) return consume(arguments[0], managed);
  if (auto* managed = unconsumed<DLManagedTensor>(arguments[0])) return consume(arguments[0], managed);
  fail(Code::DLPack, "Expected a DLPack capsule that has not been consumed.");
}

[[noreturn]] void refuse(const char* reason) {
  PyErr_SetString(PyExc_BufferError, reason);
  throw Raised{};
}

struct Request {
  bool is_versioned = false;
  bool wants_copy = false;
  bool forbids_copy = false;
  bool wants_host = false;
};

/// A tensor has no work of ours pending, so whichever stream the consumer names has nothing to wait for.
void check_stream(const Tensor& tensor, int64_t stream) {
  if (stream == -1) return;
  if (tensor.device() == kHost) refuse("A tensor on the CPU takes no stream.");
  if (stream <= 0) refuse("A CUDA stream is 1 or None for the default, 2, a stream's address, or -1.");
}

Request parse(const Tensor& tensor, PyObject* const* values, PyObject* keywords) {
  Request request;
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_Size(keywords); ++i) {
    const std::string_view name = to_text(PyTuple_GetItem(keywords, i));
    const bool is_set = values[i] != Py_None;
    if (name == "max_version") {
      const Dims version = is_set ? to_dims(values[i]) : Dims{};
      request.is_versioned = !version.empty() && version[0] >= kDLPackMajor;
    } else if (name == "copy") {
      request.wants_copy = is_set && to_bool(values[i]);
      request.forbids_copy = is_set && !request.wants_copy;
    } else if (name == "dl_device") {
      const DLDevice own = dlpack_device(tensor);
      if (!is_set || to_dims(values[i]) == Dims{own.device_type, own.device_id}) continue;
      if (tensor.device() == kHost) refuse("This tensor can only be exported to the CPU.");
      request.wants_host = to_dims(values[i]) == Dims{kDLDeviceCpu, 0};
      if (!request.wants_host) refuse("This tensor can only be exported to its own device, or copied to the CPU.");
    } else if (name == "stream") {
      if (is_set) check_stream(tensor, to_integer(values[i]));
    } else {
      PyErr_Format(PyExc_TypeError, "__dlpack__() got an unexpected keyword %R", PyTuple_GetItem(keywords, i));
      throw Raised{};
    }
  }
  return request;
}

PyMethodDef functions[] = {method<from_capsule, 1>("from_capsule"), {}};

}  // namespace

Tensor private_copy(const Tensor& source, int device) {
  if (source.device() != kHost) return copy_device_tensor(source, device);
  Tensor copy = private_tensor(source.dtype(), source.shape());
  without_gil([&] { copy_strided(source.data(), source.dtype(), source.shape(), source.strides(), copy.data()); });
  count_copy(copy.byte_length());
  return copy;
}

PyObject* to_capsule(PyObject* self, PyObject* const* arguments, Py_ssize_t positional, PyObject* keywords) {
  if (positional != 0) return PyErr_Format(PyExc_TypeError, "__dlpack__() takes only keyword arguments");
  return guarded([&] {
    const Tensor& tensor = Box<Tensor>::of(self);
    const Request request = parse(tensor, arguments, keywords);
    if (request.wants_host && request.forbids_copy) refuse("A tensor on a GPU only reaches the CPU as a copy.");
    // PyTorch aborts the process on a negative stride, and a producer cannot tell who is asking.
    const bool is_reversed = tensor.extent().low < 0;
    if (is_reversed && request.forbids_copy) refuse("A tensor with a negative stride is only exported as a copy.");
    if (is_reversed || request.wants_copy || request.wants_host) {
      const int target = request.wants_host ? kHost : tensor.device();
      const Tensor copy = private_copy(tensor, target);
      return request.is_versioned ? wrap(export_dlpack(copy, true)) : wrap(export_dlpack_legacy(copy));
    }
    if (request.is_versioned) return wrap(export_dlpack(tensor));
    if (tensor.storage()->read_only()) refuse("A read-only tensor needs max_version=(1, 0) or copy=True.");
    return wrap(export_dlpack_legacy(tensor));
  });
}

void define_capsules(PyObject* module) { add_functions(module, functions); }

}  // namespace tensorspan::python
