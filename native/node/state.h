#pragma once

#include <node_api.h>

#include <memory>

namespace tensorspan {

/// Takes the environment's instance data, which nothing else in the addon may use. Comes before any `state()`.
void create_state(napi_env env);

namespace detail {
void* find_state(napi_env env, const void* key);
void add_state(napi_env env, const void* key, std::shared_ptr<void> value);
}  // namespace detail

/// Gives the one `T` of this environment (the main thread, or a worker thread), made as `T(env)` on first use. They are
/// destroyed in reverse order when the environment ends, also by termination, when JavaScript can no longer run.
template <typename T>
T& state(napi_env env) {
  static char key;
  if (void* found = detail::find_state(env, &key)) return *static_cast<T*>(found);
  auto made = std::make_shared<T>(env);
  detail::add_state(env, &key, made);
  return *made;
}

}  // namespace tensorspan
