#include "core/quant/quant.h"
#include "python/binding.h"
#include "python/task.h"

namespace tensorspan::python {
namespace {

/// From the first three arguments.
Item weights_of(Arguments arguments) {
  Item item;
  item.layout = layout::kQuantized;
  item.parts.push_back({"data", Box<Tensor>::of(arguments[0]), {}});
  item.dtype = to_text(arguments[1]);
  item.shape = to_dims(arguments[2]);
  return item;
}

/// Lets other threads run meanwhile, and Ctrl-C stop work on this many elements.
Ref compute(int64_t size, const std::function<Tensor(Task&)>& work) {
  Task task;
  std::optional<Tensor> result;
  const Length length = static_cast<double>(size) < kBriefBytes ? Length::Brief : Length::Long;
  run_task(task, length, Py_None, [&] { result = work(task); });
  return Box<Tensor>::make(std::move(*result));
}

Ref check(PyObject*, Arguments arguments) {
  check_quantized(weights_of(arguments));
  return none();
}

Ref pack(PyObject*, Arguments arguments) {
  const Tensor& source = Box<Tensor>::of(arguments[0]);
  const std::string_view type = to_text(arguments[1]);
  return compute(source.size(), [&](Task& task) { return quantize(source, type, true, &task).parts[0].tensor; });
}

Ref unpack(PyObject*, Arguments arguments) {
  const Item weights = weights_of(arguments);
  return compute(weights.parts[0].tensor.size(), [&](Task& task) { return dequantize(weights, true, &task); });
}

Ref unpack_rows(PyObject*, Arguments arguments) {
  const Item weights = weights_of(arguments);
  const Tensor& indices = Box<Tensor>::of(arguments[3]);
  return compute(0, [&](Task&) { return dequantize_rows(weights, indices); });
}

Ref multiply(PyObject*, Arguments arguments) {
  const Item weights = weights_of(arguments);
  const Tensor& x = Box<Tensor>::of(arguments[3]);
  return compute(0, [&](Task&) { return matmul_t(weights, x); });
}

PyMethodDef functions[] = {
    method<check, 3>("check_quantized"),       method<pack, 2>("quantize"),     method<unpack, 3>("dequantize"),
    method<unpack_rows, 4>("dequantize_rows"), method<multiply, 4>("matmul_t"), {},
};

}  // namespace

void define_quantized(PyObject* module) { add_functions(module, functions); }

}  // namespace tensorspan::python
