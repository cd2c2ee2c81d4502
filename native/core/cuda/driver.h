#pragma once

#include <cstddef>
#include <cstdint>

/// The part of the CUDA driver's interface that we use. It is loaded at run time, so no build needs the toolkit.
namespace tensorspan::cuda {

using Status = int;
using Pointer = uint64_t;
using AllocationHandle = uint64_t;
using ContextHandle = struct OpaqueContext*;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;

inline constexpr Status kSuccess = 0;
inline constexpr Status kOutOfMemory = 2;

struct IpcHandle {
  char bytes[64];
};

struct AllocationProperties {
  /// Pinned.
  int32_t type = 1;
  /// A POSIX descriptor.
  int32_t handle_type = 1;
  /// On a device.
  int32_t location_type = 1;
  int32_t ordinal = 0;
  uint64_t reserved[2] = {};
};
static_assert(sizeof(AllocationProperties) == 32);

struct AccessDescription {
  int32_t location_type = 1;
  int32_t ordinal = 0;
  /// Read and write.
  int32_t access = 3;
};

// The suffixes are part of the ABI: a name without its `_v2` resolves too, to a call with 32-bit sizes.
// clang-format off
#define TENSORSPAN_CUDA_SYMBOLS(X) \
  X(cuInit, unsigned) \
  X(cuDriverGetVersion, int*) \
  X(cuGetErrorName, Status, const char**) \
  X(cuDeviceGetCount, int*) \
  X(cuDeviceGet, int*, int) \
  X(cuDeviceGetAttribute, int*, int, int) \
  X(cuDeviceGetUuid_v2, void*, int) \
  X(cuDeviceGetName, char*, int, int) \
  X(cuDeviceTotalMem_v2, size_t*, int) \
  X(cuDevicePrimaryCtxRetain, ContextHandle*, int) \
  X(cuCtxPushCurrent_v2, ContextHandle) \
  X(cuCtxPopCurrent_v2, ContextHandle*) \
  X(cuCtxSynchronize, void) \
  X(cuMemAlloc_v2, Pointer*, size_t) \
  X(cuMemFree_v2, Pointer) \
  X(cuMemGetInfo_v2, size_t*, size_t*) \
  X(cuMemGetAddressRange_v2, Pointer*, size_t*, Pointer) \
  X(cuPointerGetAttribute, void*, int, Pointer) \
  X(cuMemHostAlloc, void**, size_t, unsigned) \
  X(cuMemFreeHost, void*) \
  X(cuMemHostRegister_v2, void*, size_t, unsigned) \
  X(cuMemHostUnregister, void*) \
  X(cuMemcpyHtoDAsync_v2, Pointer, const void*, size_t, StreamHandle) \
  X(cuMemcpyDtoHAsync_v2, void*, Pointer, size_t, StreamHandle) \
  X(cuMemcpyDtoDAsync_v2, Pointer, Pointer, size_t, StreamHandle) \
  X(cuMemcpyPeerAsync, Pointer, ContextHandle, Pointer, ContextHandle, size_t, StreamHandle) \
  X(cuMemsetD8Async, Pointer, unsigned char, size_t, StreamHandle) \
  X(cuStreamCreate, StreamHandle*, unsigned) \
  X(cuStreamDestroy_v2, StreamHandle) \
  X(cuStreamSynchronize, StreamHandle) \
  X(cuEventCreate, EventHandle*, unsigned) \
  X(cuEventRecord, EventHandle, StreamHandle) \
  X(cuEventSynchronize, EventHandle) \
  X(cuEventDestroy_v2, EventHandle) \
  X(cuIpcGetMemHandle, IpcHandle*, Pointer) \
  X(cuIpcOpenMemHandle_v2, Pointer*, IpcHandle, unsigned) \
  X(cuIpcCloseMemHandle, Pointer) \
  X(cuMemGetAllocationGranularity, size_t*, const AllocationProperties*, int) \
  X(cuMemCreate, AllocationHandle*, size_t, const AllocationProperties*, uint64_t) \
  X(cuMemRelease, AllocationHandle) \
  X(cuMemExportToShareableHandle, void*, AllocationHandle, int, uint64_t) \
  X(cuMemImportFromShareableHandle, AllocationHandle*, void*, int) \
  X(cuMemAddressReserve, Pointer*, size_t, size_t, Pointer, uint64_t) \
  X(cuMemMap, Pointer, size_t, size_t, AllocationHandle, uint64_t) \
  X(cuMemSetAccess, Pointer, size_t, const AccessDescription*, size_t) \
  X(cuMemUnmap, Pointer, size_t) \
  X(cuMemAddressFree, Pointer, size_t)
// clang-format on

struct Driver {
#define TENSORSPAN_CUDA_MEMBER(name, ...) Status (*name)(__VA_ARGS__) = nullptr;
  TENSORSPAN_CUDA_SYMBOLS(TENSORSPAN_CUDA_MEMBER)
#undef TENSORSPAN_CUDA_MEMBER
};

/// Loads `TENSORSPAN_CUDA_LIBRARY`, else libcuda.so.1, and initialises it, once. Thread-safe. Throws `Code::NoDevice`
/// with the reason, also in a child that was forked after that.
const Driver& driver();

/// Throws unless `status` is `kSuccess`: `Code::OutOfMemory`, or `Code::Cuda`. `action` completes "Cannot ...". A
/// status that poisons a context is remembered for the device of this thread's `ContextGuard`.
void check(Status status, const char* action);

}  // namespace tensorspan::cuda
