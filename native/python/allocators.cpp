// Points NumPy's and PyTorch's allocators at the pool, without building against either.

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/memory/born_shared.h"
#include "core/memory/heap_cache.h"
#include "core/memory/result_sizes.h"
#include "core/os/imports.h"
#include "core/os/pages.h"
#include "python/binding.h"

namespace tensorspan::python {
namespace {

/// NumPy's `PyDataMem_Handler`, version 1.
struct NumpyHandler {
  char name[127];
  uint8_t version;
  void* context;
  void* (*malloc)(void* context, size_t size);
  void* (*calloc)(void* context, size_t count, size_t item_size);
  void* (*realloc)(void* context, void* pointer, size_t size);
  void (*free)(void* context, void* pointer, size_t size);
};

/// Positions in NumPy's table of C functions, the same in versions 1.22 and up.
constexpr size_t kGetAbiVersion = 0;
constexpr size_t kGetFeatureVersion = 211;
constexpr size_t kSetHandler = 304;
constexpr size_t kGetHandler = 305;
constexpr unsigned kFirstFeatureVersion = 0xf;
constexpr const char* kHandlerCapsule = "mem_handler";

/// NumPy's own handler, which is static and serves all that the pool does not.
const NumpyHandler* ordinary = nullptr;

/// How many allocations the libraries have brought here on this thread, which shows that they were redirected.
thread_local uint64_t requests = 0;

void* numpy_malloc(void*, size_t size) {
  ++requests;
  void* pointer = born_shared::allocate(size);
  return pointer != nullptr ? pointer : ordinary->malloc(ordinary->context, size);
}

/// Ordinary zeros take no memory until they are written. Shared ones would when they are read.
void* numpy_calloc(void*, size_t count, size_t item_size) {
  return ordinary->calloc(ordinary->context, count, item_size);
}

/// An array that is resized once is likely to be again, which the ordinary allocator does without copying.
void* numpy_realloc(void*, void* pointer, size_t size) {
  const size_t old_size = born_shared::size_of(pointer);
  if (old_size == 0) return ordinary->realloc(ordinary->context, pointer, size);
  void* moved = ordinary->realloc(ordinary->context, nullptr, size);
  if (moved == nullptr) return nullptr;
  std::memcpy(moved, pointer, std::min(size, old_size));
  born_shared::free(pointer);
  return moved;
}

void numpy_free(void*, void* pointer, size_t size) {
  if (born_shared::free(pointer)) return;
  if (auto* observer = result_sizes::SendObserver::current()) observer->note_freed(pointer, size);
  ordinary->free(ordinary->context, pointer, size);
}

NumpyHandler pooled{"tensorspan", 1, nullptr, numpy_malloc, numpy_calloc, numpy_realloc, numpy_free};

void* capsule_pointer(PyObject* capsule, const char* name) {
  void* pointer = PyCapsule_GetPointer(capsule, name);
  if (pointer == nullptr) throw Raised{};
  return pointer;
}

Ref pool_numpy(PyObject*, Arguments arguments) {
  auto* const* api = static_cast<void* const*>(capsule_pointer(arguments[0], nullptr));
  const unsigned major = reinterpret_cast<unsigned (*)()>(api[kGetAbiVersion])() >> 24;
  if (major > 2 || reinterpret_cast<unsigned (*)()>(api[kGetFeatureVersion])() < kFirstFeatureVersion) {
    fail(Code::Unsupported, "this NumPy's C interface is not one that tensorspan knows");
  }
  const Ref current(reinterpret_cast<PyObject* (*)()>(api[kGetHandler])());
  const auto* handler = static_cast<const NumpyHandler*>(capsule_pointer(current.get(), kHandlerCapsule));
  if (handler == &pooled) return none();
  if (std::string_view(handler->name) != "default_allocator") {
    fail(Code::Unsupported, "the program has set its own allocator, ", handler->name);
  }
  ordinary = handler;
  const Ref capsule(PyCapsule_New(&pooled, kHandlerCapsule, nullptr));
  const Ref previous(reinterpret_cast<PyObject* (*)(PyObject*)>(api[kSetHandler])(capsule.get()));
  return none();
}

int torch_memalign(void** pointer, size_t alignment, size_t size) {
  ++requests;
  void* memory = alignment <= os::page_size() ? born_shared::allocate(size) : nullptr;
  if (memory == nullptr) memory = heap_cache::take(size, alignment);
  if (memory == nullptr) memory = os::allocate_aligned(size, alignment);
  if (memory == nullptr && size > 0) return errno;
  *pointer = memory;
  return 0;
}

void torch_free(void* pointer) {
  if (born_shared::free(pointer)) return;
  const size_t size = os::allocation_size(pointer);
  if (auto* observer = result_sizes::SendObserver::current()) observer->note_freed(pointer, size);
  heap_cache::free(pointer, size);
}

Ref pool_torch(PyObject*, Arguments) {
  // `free` comes first: alone it is harmless, and no pooled pointer may ever reach the C library's.
  os::redirect_import("libc10.so", "free", reinterpret_cast<void*>(torch_free));
  os::redirect_import("libc10.so", "posix_memalign", reinterpret_cast<void*>(torch_memalign));
  return none();
}

Ref allocation_requests(PyObject*, Arguments) { return Ref(PyLong_FromUnsignedLongLong(requests)); }

PyMethodDef functions[] = {method<pool_numpy, 1>("pool_numpy"),
                           method<pool_torch, 0>("pool_torch"),
                           method<allocation_requests, 0>("allocation_requests"),
                           {}};

}  // namespace

void define_allocators(PyObject* module) { add_functions(module, functions); }

}  // namespace tensorspan::python
