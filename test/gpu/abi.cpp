// Compiles only if our declarations of the CUDA driver agree with NVIDIA's header. The test driver cannot show that,
// since it could share a mistake. python/tests/gpu/test_abi.py compiles this file.
#include <cuda.h>

#include <string_view>
#include <type_traits>

#include "core/cuda/constants.h"

namespace tensorspan::cuda {

/// Our name for one of NVIDIA's types.
template <typename T>
struct Ours {
  using Type = T;
};
template <typename T>
using OursFor = typename Ours<T>::Type;

// clang-format off
template <typename T> struct Ours<T*> { using Type = OursFor<T>*; };
template <typename T> struct Ours<const T> { using Type = const OursFor<T>; };
template <typename T> requires(std::is_enum_v<T> && !std::is_const_v<T> && sizeof(T) == sizeof(int))
struct Ours<T> { using Type = int; };
template <typename Result, typename... Arguments>
struct Ours<Result(Arguments...)> { using Type = OursFor<Result>(OursFor<Arguments>...); };
template <> struct Ours<unsigned long long> { using Type = uint64_t; };
template <> struct Ours<CUcontext> { using Type = ContextHandle; };
template <> struct Ours<CUstream> { using Type = StreamHandle; };
template <> struct Ours<CUevent> { using Type = EventHandle; };
template <> struct Ours<CUuuid> { using Type = void; };
template <> struct Ours<CUipcMemHandle> { using Type = IpcHandle; };
template <> struct Ours<CUmemAllocationProp> { using Type = AllocationProperties; };
template <> struct Ours<CUmemAccessDesc> { using Type = AccessDescription; };
// clang-format on

// The header renames an outdated call by macro, so a name that changes when it is expanded lacks its suffix.
#define SPELLING(name) #name
#define CHECK_SYMBOL(name, ...)                                                              \
  static_assert(std::is_same_v<OursFor<decltype(&::name)>, Status (*)(__VA_ARGS__)>, #name); \
  static_assert(std::string_view(SPELLING(name)) == #name, #name);
TENSORSPAN_CUDA_SYMBOLS(CHECK_SYMBOL)

static_assert(sizeof(CUuuid) == 16 && sizeof(CUdeviceptr) == sizeof(Pointer));
static_assert(sizeof(CUipcMemHandle) == sizeof(IpcHandle) && alignof(CUipcMemHandle) == alignof(IpcHandle));

#define CHECK_FIELD(Our, field, Their, theirs, value) \
  static_assert(offsetof(Our, field) == offsetof(Their, theirs) && Our{}.field == (value))
static_assert(sizeof(AllocationProperties) == sizeof(CUmemAllocationProp));
CHECK_FIELD(AllocationProperties, type, CUmemAllocationProp, type, CU_MEM_ALLOCATION_TYPE_PINNED);
CHECK_FIELD(AllocationProperties, handle_type, CUmemAllocationProp, requestedHandleTypes, kPosixDescriptor);
CHECK_FIELD(AllocationProperties, location_type, CUmemAllocationProp, location.type, CU_MEM_LOCATION_TYPE_DEVICE);
CHECK_FIELD(AllocationProperties, ordinal, CUmemAllocationProp, location.id, 0);
static_assert(sizeof(AccessDescription) == sizeof(CUmemAccessDesc));
CHECK_FIELD(AccessDescription, location_type, CUmemAccessDesc, location.type, CU_MEM_LOCATION_TYPE_DEVICE);
CHECK_FIELD(AccessDescription, ordinal, CUmemAccessDesc, location.id, 0);
CHECK_FIELD(AccessDescription, access, CUmemAccessDesc, flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);

static_assert(kNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(kBlockingSync == CU_EVENT_BLOCKING_SYNC && kNoTiming == CU_EVENT_DISABLE_TIMING);
static_assert(kPortable == CU_MEMHOSTALLOC_PORTABLE && kPortable == CU_MEMHOSTREGISTER_PORTABLE);
static_assert(kPosixDescriptor == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
static_assert(kLeastGranularity == CU_MEM_ALLOC_GRANULARITY_MINIMUM);

static_assert(kHostRegister == CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
static_assert(kVirtualMemory == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
static_assert(kPosixDescriptors == CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);

static_assert(kSuccess == CUDA_SUCCESS && kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kNotInitialized == CUDA_ERROR_NOT_INITIALIZED);
static_assert(kStubLibrary == CUDA_ERROR_STUB_LIBRARY && kNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(kDriverMismatch == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);

}  // namespace tensorspan::cuda
