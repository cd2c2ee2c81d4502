#include <napi.h>

#include "node/binding.h"
#include "node/bridge.h"
#include "node/concepts.h"
#include "node/jobs.h"
#include "node/state.h"
#include "node/tensor_table.h"

NAPI_MODULE_INIT() {
  using namespace tensorspan;
  try {
    create_state(env);
    // The tensor table is made first so that it outlives all state that refers to it.
    tensors(env);
    const Napi::Object object(env, exports);
    register_errors(env, object);
    register_collector(env, object);
    register_tensors(env, object);
    register_devices(env, object);
    register_matmul(env, object);
    register_elementwise(env, object);
    register_buffers(env, object);
    register_capsules(env, object);
    register_reductions(env, object);
    register_comparisons(env, object);
    register_bridge(env, object);
    register_jobs(env, object);
    register_items(env, object);
    register_quantized(env, object);
    register_checkpoints(env, object);
    register_suppliers(env, object);
    register_inspection(env, object);
    register_display(env, object);
    register_writers(env, object);
    register_versions(env, object);
    register_system(env, object);
  } catch (...) {
    throw_current(env);
  }
  return exports;
}
