// Start-up, devices and contexts.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "driver.h"

namespace driver {

std::array<Context, kMaxDevices> contexts;

namespace {

std::vector<int>& visible = immortal<std::vector<int>>();

struct ContextStack {
  std::array<int, 64> devices{};
  size_t size = 0;
  /// `cuCtxSetCurrent` fills an empty stack, and needs no pop.
  size_t pushes = 0;
  ~ContextStack() {
    if (pushes) log_violation("a thread ended with a context that it pushed and never popped");
  }
};
thread_local ContextStack stack;

/// Like the real driver, it stops at the first entry that names no device.
std::vector<int> find_visible() {
  std::vector<int> found;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  std::istringstream entries(list ? list : "0,1,2,3,4,5,6,7");
  for (std::string entry; std::getline(entries, entry, ',');) {
    const bool is_uuid = entry.starts_with("GPU-d0d1d2d3-d4d5-d6d7-d8d9-dadbdcddde0");
    if (entry.size() != (is_uuid ? 40 : 1)) break;
    const int device = entry.back() - '0';
    if (device < 0 || device >= settings().devices || std::ranges::count(found, device)) break;
    found.push_back(device);
  }
  return found;
}

const char* error_name(int status) {
  switch (status) {
    case 0:
      return "CUDA_SUCCESS";
    case 1:
      return "CUDA_ERROR_INVALID_VALUE";
    case 2:
      return "CUDA_ERROR_OUT_OF_MEMORY";
    case 3:
      return "CUDA_ERROR_NOT_INITIALIZED";
    case 4:
      return "CUDA_ERROR_DEINITIALIZED";
    case 34:
      return "CUDA_ERROR_STUB_LIBRARY";
    case 100:
      return "CUDA_ERROR_NO_DEVICE";
    case 101:
      return "CUDA_ERROR_INVALID_DEVICE";
    case 201:
      return "CUDA_ERROR_INVALID_CONTEXT";
    case 400:
      return "CUDA_ERROR_INVALID_HANDLE";
    case 500:
      return "CUDA_ERROR_NOT_FOUND";
    case 600:
      return "CUDA_ERROR_NOT_READY";
    case 700:
      return "CUDA_ERROR_ILLEGAL_ADDRESS";
    case 712:
      return "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED";
    case 713:
      return "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED";
    case 719:
      return "CUDA_ERROR_LAUNCH_FAILED";
    case 800:
      return "CUDA_ERROR_NOT_PERMITTED";
    case 801:
      return "CUDA_ERROR_NOT_SUPPORTED";
    case 803:
      return "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH";
    case 999:
      return "CUDA_ERROR_UNKNOWN";
    default:
      return nullptr;
  }
}

}  // namespace

bool initialized() { return !visible.empty(); }

int physical_device(int ordinal) {
  if (ordinal < 0 || ordinal >= std::ssize(visible)) throw kInvalidDevice;
  return visible[ordinal];
}

int ordinal_of(int device) {
  const auto found = std::ranges::find(visible, device);
  return found == visible.end() ? -1 : static_cast<int>(found - visible.begin());
}

int device_of(Handle context) {
  const auto found = std::ranges::find_if(contexts, [&](Context& each) { return &each == context && each.retained; });
  require(found != contexts.end(), "not a retained context", kInvalidContext);
  return static_cast<int>(found - contexts.begin());
}

int current_device() { return stack.size ? stack.devices[stack.size - 1] : -1; }

void poison(int device, int status) {
  contexts[device].error = status;
  discard_work(device);
}

EXPORT cuInit(unsigned flags) {
  return call(__func__, Needs::Nothing, [&] {
    require(flags == 0, "the flags must be 0");
    if (!initialized()) visible = find_visible();
    if (!initialized()) throw kNoDevice;
  });
}

EXPORT cuDriverGetVersion(int* version) {
  return call(__func__, Needs::Nothing, [&] { *version = 13020; });
}

EXPORT cuGetErrorName(int status, const char** name) {
  return call(__func__, Needs::Nothing, [&] {
    *name = error_name(status);
    if (!*name) throw kInvalidValue;
  });
}

EXPORT cuDeviceGetCount(int* total) {
  return call(__func__, Needs::Init, [&] { *total = static_cast<int>(visible.size()); });
}

EXPORT cuDeviceGet(int* device, int ordinal) {
  return call(__func__, Needs::Init, [&] { *device = ordinal_of(physical_device(ordinal)); });
}

EXPORT cuDeviceGetAttribute(int* value, int which, int ordinal) {
  return call(__func__, Needs::Init, [&] {
    physical_device(ordinal);
    *value = attribute(which);
  });
}

EXPORT cuDeviceGetUuid_v2(uint8_t* uuid, int ordinal) {
  return call(__func__, Needs::Init, [&] {
    uuid[15] = static_cast<uint8_t>(physical_device(ordinal));
    for (int i = 0; i < 15; ++i) uuid[i] = static_cast<uint8_t>(0xd0 + i);
  });
}

EXPORT cuDeviceGetName(char* name, int size, int ordinal) {
  return call(__func__, Needs::Init, [&] { std::snprintf(name, size, "Test GPU %d", physical_device(ordinal)); });
}

EXPORT cuDeviceTotalMem_v2(size_t* size, int ordinal) {
  return call(__func__, Needs::Init, [&] {
    physical_device(ordinal);
    *size = settings().memory;
  });
}

EXPORT cuDevicePrimaryCtxRetain(Handle* context, int ordinal) {
  return call(__func__, Needs::Init, [&] {
    Context& primary = contexts[physical_device(ordinal)];
    ++primary.retained;
    *context = &primary;
  });
}

EXPORT cuDevicePrimaryCtxRelease_v2(int ordinal) {
  return call(__func__, Needs::Init, [&] {
    Context& primary = contexts[physical_device(ordinal)];
    require(primary.retained > 0, "the context is not retained", kInvalidContext);
    if (--primary.retained == 0 && primary.used_bytes) report("the last release destroys memory that is in use");
  });
}

EXPORT cuCtxPushCurrent_v2(Handle context) {
  return call(__func__, Needs::Init, [&] {
    const int device = device_of(context);
    require(stack.size < stack.devices.size(), "contexts are pushed and never popped");
    stack.devices[stack.size++] = device;
    ++stack.pushes;
    count("pushedContexts");
  });
}

EXPORT cuCtxPopCurrent_v2(Handle* context) {
  return call(__func__, Needs::Init, [&] {
    require(stack.pushes > 0, "this thread has pushed no context", kInvalidContext);
    if (context) *context = &contexts[current_device()];
    --stack.size;
    --stack.pushes;
    count("pushedContexts", -1);
  });
}

EXPORT cuCtxSetCurrent(Handle context) {
  return call(__func__, Needs::Init, [&] {
    require(context || !stack.pushes, "a pushed context must be popped");
    const int device = context ? device_of(context) : -1;
    if (stack.size) --stack.size;
    if (context) stack.devices[stack.size++] = device;
  });
}

EXPORT cuCtxSynchronize() {
  return call(__func__, Needs::Context, [&] { finish_all(current_device()); });
}

}  // namespace driver
