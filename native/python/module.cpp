#include "core/cuda/memory.h"
#include "core/memory/block.h"
#include "core/memory/fork.h"
#include "core/memory/stats.h"
#include "core/os/features.h"
#include "core/os/memory_use.h"
#include "python/autocast.h"
#include "python/binding.h"
#include "python/devices.h"
#include "python/display.h"
#include "python/fast_path/fast_path.h"
#include "python/interrupts.h"
#include "python/pipe_loans.h"
#include "python/template_process.h"

namespace tensorspan::python {
namespace {

Ref stats(PyObject*, Arguments) {
  const MemoryStats now = memory_stats();
  const cuda::DeviceStats device = cuda::device_stats();
  const std::pair<const char*, uint64_t> figures[] = {
      // Arrays hold blocks, not `Tensor` objects, so blocks are what there is to count.
      {"live_tensors", live_blocks().size()},       {"live_bytes", now.live_bytes},
      {"pooled_bytes", now.pooled_bytes},           {"copies", now.copies},
      {"copied_bytes", now.copied_bytes},           {"segments", now.segments},
      {"segments_created", now.segments_created},   {"live_device_bytes", device.live_bytes},
      {"pooled_device_bytes", device.pooled_bytes},
  };
  Ref result(PyDict_New());
  for (const auto& [name, value] : figures) {
    if (PyDict_SetItemString(result.get(), name, Ref(PyLong_FromUnsignedLongLong(value)).get()) != 0) throw Raised{};
  }
  return result;
}

Ref record_copy(PyObject*, Arguments arguments) {
  count_copy(static_cast<size_t>(to_integer(arguments[0])));
  return none();
}

Ref system_features(PyObject*, Arguments) {
  Ref features(PyDict_New());
  for (const auto& [feature, name] : os::kFeatures) {
    if (PyDict_SetItemString(features.get(), std::string(name).c_str(), from_bool(os::has(feature)).get()) != 0)
      throw Raised{};
  }
  return features;
}

Ref private_memory_in_use(PyObject*, Arguments) { return Ref(PyLong_FromLongLong(os::private_memory_in_use())); }

PyMethodDef functions[] = {method<system_features, 0>("system_features"),
                           method<private_memory_in_use, 0>("private_memory_in_use"),
                           method<stats, 0>("stats"),
                           method<record_copy, 1>("count_copy"),
                           {}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "tensorspan._native", nullptr, -1, functions, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace tensorspan::python

PyMODINIT_FUNC PyInit__native() {
  using namespace tensorspan::python;
  return guarded([] {
    Ref module(PyModule_Create(&definition));
    tensorspan::guard_forks();
    define_tensor(module.get());
    define_capsules(module.get());
    define_devices(module.get());
    define_connection(module.get());
    define_fast_path(module.get());
    define_frames(module.get());
    define_sockets(module.get());
    define_waiting(module.get());
    define_interrupts(module.get());
    define_autocast(module.get());
    define_allocators(module.get());
    define_pipe_loans(module.get());
    define_template_process(module.get());
    define_quantized(module.get());
    define_display(module.get());
    define_reader(module.get());
    define_writer(module.get());
    define_walks(module.get());
    return module;
  });
}
