#include "core/dlpack/dlpack.h"
#include "node/binding.h"
#include "node/concepts.h"
#include "node/state.h"
#include "node/tensor_arguments.h"
#include "node/tensor_table.h"
#include "tensorspan_node.h"

namespace tensorspan {
namespace {

template <typename Managed>
const napi_type_tag* tag_of() {
  return std::is_same_v<Managed, DLManagedTensor> ? &tensorspan_legacy_tag : &tensorspan_versioned_tag;
}

/// A capsule has the public format, but freed by the `Collector`, so that a synchronous loop cannot pile up unconsumed
/// capsules.
template <typename Managed>
struct Capsule final : Watched {
  ~Capsule() override { run_deleter(static_cast<Managed*>(contents.managed)); }
  void collected() noexcept override { delete this; }

  tensorspan_capsule contents{};
};

template <typename Managed>
napi_value make_capsule(napi_env env, const Tensor& tensor) {
  auto capsule = std::make_unique<Capsule<Managed>>();
  if constexpr (std::is_same_v<Managed, DLManagedTensor>) {
    capsule->contents.managed = export_dlpack_legacy(tensor);
  } else {
    capsule->contents.managed = export_dlpack(tensor);
  }
  napi_value external = nullptr;
  check(napi_create_external(env, &capsule->contents, nullptr, nullptr, &external));
  check(napi_type_tag_object(env, external, tag_of<Managed>()));
  state<Collector>(env).watch(*capsule, external);
  capsule.release();
  return external;
}

/// Gives null when `value` is not a capsule of this kind.
template <typename Managed>
napi_value consume(napi_env env, napi_value value) {
  tensorspan_capsule* capsule = tensorspan_capsule_open(env, value, tag_of<Managed>());
  if (capsule == nullptr) return nullptr;
  if (capsule->managed == nullptr) {
    fail(Code::DLPack, "This DLPack capsule has already been consumed. Make a new one for each use.");
  }
  Tensor tensor = import_dlpack(static_cast<Managed*>(capsule->managed));
  capsule->managed = nullptr;
  return add_tensor(env, std::move(tensor));
}

napi_value export_capsule(const Napi::CallbackInfo& info) {
  const Tensor& tensor = tensors(info.Env()).get(to_integer(info[0]));
  return info[1].ToBoolean() ? make_capsule<DLManagedTensor>(info.Env(), tensor)
                             : make_capsule<DLManagedTensorVersioned>(info.Env(), tensor);
}

napi_value import_capsule(const Napi::CallbackInfo& info) {
  napi_value id = consume<DLManagedTensorVersioned>(info.Env(), info[0]);
  return id != nullptr ? id : consume<DLManagedTensor>(info.Env(), info[0]);
}

}  // namespace

void register_capsules(Napi::Env, Napi::Object exports) {
  define(exports, "capsuleExport", export_capsule);
  define(exports, "capsuleImport", import_capsule);
}

}  // namespace tensorspan
