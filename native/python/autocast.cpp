// Reads PyTorch's autocast state for all devices at once, for _bridge/modes/library_modes.py. From Python that takes
// twenty calls, each of which parses a device's name, and together they last as long as a round trip.

#include "python/autocast.h"

#include <array>

#include "core/os/library.h"

namespace tensorspan::python {
namespace {

/// `c10::DeviceType` and `c10::ScalarType` are both of one byte.
struct AutocastReader {
  bool (*is_enabled)(int8_t device);
  int8_t (*dtype)(int8_t device);
  std::vector<int8_t> devices;
};

constexpr size_t kMostDevices = 32;

Ref new_autocast_reader(PyObject*, Arguments arguments) {
  const os::Library torch{std::string(to_text(arguments[0]))};
  const Dims devices = to_dims(arguments[1]);
  if (!torch.failure().empty() || devices.size() > kMostDevices) return none();
  void* const is_enabled = torch.find("_ZN2at8autocast19is_autocast_enabledEN3c1010DeviceTypeE");
  void* const dtype = torch.find("_ZN2at8autocast18get_autocast_dtypeEN3c1010DeviceTypeE");
  if (is_enabled == nullptr || dtype == nullptr) return none();
  return Box<AutocastReader>::make(AutocastReader{reinterpret_cast<bool (*)(int8_t)>(is_enabled),
                                                  reinterpret_cast<int8_t (*)(int8_t)>(dtype),
                                                  {devices.begin(), devices.end()}});
}

Ref read(PyObject* self, Arguments) {
  const AutocastReader& reader = Box<AutocastReader>::of(self);
  std::array<int8_t, 2 * kMostDevices> state;
  size_t size = 0;
  for (const int8_t device : reader.devices) {
    state[size++] = reader.is_enabled(device) ? 1 : 0;
    state[size++] = reader.dtype(device);
  }
  return from_bytes(std::as_bytes(std::span(state.data(), size)));
}

PyMethodDef methods[] = {method<read, 0>("read"), {}};
PyMethodDef functions[] = {method<new_autocast_reader, 2>("new_autocast_reader"), {}};

}  // namespace

void define_autocast(PyObject* module) {
  Box<AutocastReader>::define(module, "tensorspan._native.AutocastReader", {{Py_tp_methods, methods}});
  add_functions(module, functions);
}

}  // namespace tensorspan::python
