#include "core/cuda/device.h"
#include "core/cuda/memory.h"
#include "core/dlpack/dlpack.h"
#include "core/link/device_share.h"
#include "core/link/share.h"
#include "core/memory/born_shared.h"
#include "core/tensor/label.h"
#include "core/tensor/private.h"
#include "python/binding.h"
#include "python/capsules.h"
#include "python/devices.h"
#include "python/display.h"

namespace tensorspan::python {
namespace {

using Self = Box<Tensor>;

template <Ref (*Read)(const Tensor&)>
PyGetSetDef property(const char* name, const char* doc) {
  return {name, [](PyObject* self, void*) { return guarded([&] { return Read(Self::of(self)); }); }, nullptr, doc,
          nullptr};
}

Ref shape(const Tensor& tensor) { return from_dims(tensor.shape()); }
Ref strides(const Tensor& tensor) { return from_dims(tensor.strides()); }
Ref dtype(const Tensor& tensor) { return from_text(info(tensor.dtype()).name); }
Ref device(const Tensor& tensor) { return from_text(cuda::device_name(tensor.device())); }
Ref is_on_device(const Tensor& tensor) { return from_bool(tensor.device() != kHost); }
Ref nbytes(const Tensor& tensor) { return Ref(PyLong_FromSize_t(tensor.byte_length())); }
Ref is_shared(const Tensor& tensor) { return from_bool(is_shared_anywhere(tensor)); }
Ref address(const Tensor& tensor) { return Ref(PyLong_FromUnsignedLongLong(tensor.address())); }
Ref is_read_only(const Tensor& tensor) { return from_bool(tensor.storage()->read_only()); }
Ref is_reversed(const Tensor& tensor) { return from_bool(tensor.extent().low < 0); }

PyObject* repr(PyObject* self) {
  return guarded([&] {
    const Tensor& tensor = Self::of(self);
    return from_text("tensorspan.Tensor(" + dtype_and_shape(tensor) + ")");
  });
}

/// Offers the bytes of a contiguous tensor, untyped.
int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const Tensor& tensor = Self::of(self);
  if (!tensor.is_contiguous() || tensor.device() != kHost) {
    view->obj = nullptr;
    PyErr_SetString(PyExc_BufferError, "Only a contiguous tensor on the CPU has a buffer.");
    return -1;
  }
  tensor.storage()->expose();
  static char nothing;
  void* data = tensor.size() == 0 ? static_cast<void*>(&nothing) : tensor.data();
  const auto size = static_cast<Py_ssize_t>(tensor.byte_length());
  return PyBuffer_FillInfo(view, self, data, size, tensor.storage()->read_only(), flags);
}

Ref device_pair(PyObject* self, Arguments) {
  const DLDevice where = dlpack_device(Self::of(self));
  return from_dims({where.device_type, where.device_id});
}

Ref reinterpret(PyObject*, Arguments arguments) {
  const Tensor& tensor = Self::of(arguments[0]);
  const DType target = to_dtype(arguments[1]);
  if (info(target).item_size != info(tensor.dtype()).item_size) {
    fail(Code::DType, "Cannot view ", info(tensor.dtype()).name, " as ", info(target).name, ": their sizes differ.");
  }
  return Self::make(tensor.storage(), target, tensor.shape(), tensor.strides(), tensor.offset());
}

Ref view(PyObject*, Arguments arguments) {
  const Tensor& tensor = Self::of(arguments[0]);
  int64_t offset = 0;
  if (__builtin_add_overflow(tensor.offset(), to_integer(arguments[3]), &offset)) offset = -1;
  return Self::make(tensor.storage(), tensor.dtype(), to_dims(arguments[1]), to_dims(arguments[2]), offset);
}

Ref copy_privately(PyObject*, Arguments arguments) {
  const Tensor& source = Self::of(arguments[0]);
  return Self::make(private_copy(source, source.device()));
}

Ref share(PyObject*, Arguments arguments) {
  std::vector<Tensor> tensors{Self::of(arguments[0])};
  if (tensors[0].device() == kHost) {
    share_all(tensors);
  } else {
    without_gil([&] { share_all(tensors); });
    cuda::as_device_storage(*tensors[0].storage())->mark_lent();
  }
  return Self::make(std::move(tensors[0]));
}

Ref empty(PyObject*, Arguments arguments) {
  const Fill fill = to_bool(arguments[2]) ? Fill::Zero : Fill::None;
  return Self::make(Tensor::empty(to_dtype(arguments[1]), to_dims(arguments[0]), fill));
}

Ref empty_for_arrival(PyObject*, Arguments arguments) {
  const Dims shape = to_dims(arguments[0]);
  return Self::make(allocate_tensor(to_dtype(arguments[1]), shape, born_shared::allocate_for_arrival));
}

PyGetSetDef properties[] = {
    property<shape>("shape", "The length of each dim."),
    property<strides>("strides", "The step of each dim, in elements."),
    property<dtype>("dtype", "The element type, by PyTorch's name."),
    property<device>("device", "Where the data is."),
    property<nbytes>("nbytes", "The size of the elements together."),
    property<is_shared>("is_shared", "Whether it is known to lie in shared memory."),
    property<address>("_address", nullptr),
    property<is_on_device>("_is_on_device", nullptr),
    property<is_read_only>("_is_read_only", nullptr),
    property<is_reversed>("_is_reversed", nullptr),
    {},
};

PyMethodDef methods[] = {
    {"__dlpack__", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(to_capsule)),
     METH_FASTCALL | METH_KEYWORDS, "A DLPack capsule over the same memory."},
    method<device_pair, 0>("__dlpack_device__"),
    {"_repr_mimebundle_", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(tensor_bundle)),
     METH_VARARGS | METH_KEYWORDS, nullptr},
    method<tensor_html, 0>("_repr_html_"),
    {},
};

PyMethodDef functions[] = {
    method<reinterpret, 2>("reinterpret"),
    method<view, 4>("view"),
    method<copy_privately, 1>("clone_privately"),
    method<share, 1>("share"),
    method<empty, 3>("empty"),
    method<empty_for_arrival, 2>("empty_for_arrival"),
    {},
};

}  // namespace

void define_tensor(PyObject* module) {
  Self::define(module, "tensorspan.Tensor",
               {
                   {Py_tp_doc, const_cast<char*>("A strided view of memory, for any library that speaks DLPack.")},
                   {Py_tp_getset, properties},
                   {Py_tp_methods, methods},
                   {Py_tp_repr, reinterpret_cast<void*>(repr)},
                   {Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
               });
  add_functions(module, functions);
}

}  // namespace tensorspan::python
