#include "node/uncounted_buffer.h"

#include <cstdlib>
#include <memory>
#include <optional>

#include "core/os/library.h"

// V8 does not count a backing store that has its `EmptyDeleter`. Node-API cannot ask for that, so these few functions
// of V8's public interface are looked up by their mangled names. Those spell out the parameters and the C++ library, so
// another signature, another library or another engine finds nothing, and the caller falls back to Node-API.
namespace tensorspan {
namespace {

struct Isolate;
struct BackingStore;
using Deleter = void (*)(void* data, size_t size, void* context);

struct Forget {
  void operator()(BackingStore*) const {}
};

struct V8 {
  Isolate* (*current_isolate)();
  Deleter empty_deleter;
  /// The result is a `unique_ptr`, which is returned through memory whatever it deletes with.
  std::unique_ptr<BackingStore, Forget> (*new_store)(void*, size_t, Deleter, void*);
  void (*destroy_store)(BackingStore*);
  /// The result is a `Local`, and so is a `napi_value`.
  napi_value (*new_buffer)(Isolate*, std::shared_ptr<BackingStore>);
};

template <typename Function>
bool find(Function& function, const char* name) {
  function = reinterpret_cast<Function>(os::find_in_program(name));
  return function != nullptr;
}

/// With its sandbox on, V8 aborts on outside memory, where Node-API only refuses.
bool allows_external_memory(napi_env env) {
  static char byte;
  napi_value probe = nullptr;
  return napi_create_external_arraybuffer(env, &byte, 1, nullptr, nullptr, &probe) == napi_ok;
}

std::optional<V8> find_v8([[maybe_unused]] napi_env env) {
#if defined(__GLIBCXX__) && !defined(_GLIBCXX_DEBUG)
  const char* opt_out = std::getenv("TENSORSPAN_NODE_API_ONLY");
  V8 v8{};
  if ((opt_out == nullptr || *opt_out == '\0') && find(v8.current_isolate, "_ZN2v87Isolate10GetCurrentEv") &&
      find(v8.empty_deleter, "_ZN2v812BackingStore12EmptyDeleterEPvmS1_") &&
      find(v8.new_store, "_ZN2v811ArrayBuffer15NewBackingStoreEPvmPFvS1_mS1_ES1_") &&
      find(v8.destroy_store, "_ZN2v812BackingStoreD1Ev") &&
      find(v8.new_buffer, "_ZN2v811ArrayBuffer3NewEPNS_7IsolateESt10shared_ptrINS_12BackingStoreEE") &&
      allows_external_memory(env)) {
    return v8;
  }
#endif
  return std::nullopt;
}

}  // namespace

napi_value create_uncounted_buffer(napi_env env, std::byte* data, size_t size, std::shared_ptr<void> owner) {
  static const std::optional<V8> v8 = find_v8(env);
  if (!v8) return nullptr;
  // V8's own deleter is the empty one, and tells nothing. V8 keeps a copy of this pointer for as long as any buffer has
  // the memory, even after a transfer, so this pointer's deleter is where `owner` is dropped.
  std::shared_ptr<BackingStore> store(v8->new_store(data, size, v8->empty_deleter, nullptr).release(),
                                      [owner = std::move(owner)](BackingStore* last) mutable {
                                        v8->destroy_store(last);
                                        ::operator delete(last);
                                        owner.reset();
                                      });
  return v8->new_buffer(v8->current_isolate(), std::move(store));
}

}  // namespace tensorspan
