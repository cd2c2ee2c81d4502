/* DLPack capsules for Node addons: what `tensor.toDLPack()` returns and `fromDLPack()` accepts.
 *
 * This header needs only Node-API 8. Nothing has to be linked. docs/c-api.md describes the format. */
#ifndef TENSORSPAN_NODE_H
#define TENSORSPAN_NODE_H

#include <node_api.h>
#include <stdlib.h>

#include "tensorspan.h"

/* What a capsule's external value points to. A consumer takes the struct by setting `managed` to NULL. */
typedef struct tensorspan_capsule {
  void* managed;
} tensorspan_capsule;

/* The type tags of capsules that hold a DLManagedTensorVersioned, and a legacy DLManagedTensor. */
static const napi_type_tag tensorspan_versioned_tag = {0x8f3b1c6a52d94e07ULL, 0xb41d7e90c3a65f21ULL};
static const napi_type_tag tensorspan_legacy_tag = {0x8f3b1c6a52d94e07ULL, 0xb41d7e90c3a65f20ULL};

/* The capsule behind `value`, or NULL unless it is an external with that tag. Good while `value` lives. */
static inline tensorspan_capsule* tensorspan_capsule_open(napi_env env, napi_value value, const napi_type_tag* tag) {
  void* data = NULL;
  bool is_tagged = false;
  if (napi_get_value_external(env, value, &data) != napi_ok) return NULL;
  if (napi_check_object_type_tag(env, value, tag, &is_tagged) != napi_ok || !is_tagged) return NULL;
  return (tensorspan_capsule*)data;
}

/* Consumes a versioned capsule. On success the caller owns `*out` and must run its deleter once.
 * Gives TENSORSPAN_INVALID_ARGUMENT for any other value, and TENSORSPAN_CONSUMED the second time. */
static inline tensorspan_status tensorspan_capsule_take(napi_env env, napi_value value,
                                                        struct DLManagedTensorVersioned** out) {
  tensorspan_capsule* capsule = tensorspan_capsule_open(env, value, &tensorspan_versioned_tag);
  if (capsule == NULL || out == NULL) return TENSORSPAN_INVALID_ARGUMENT;
  if (capsule->managed == NULL) return TENSORSPAN_CONSUMED;
  *out = (struct DLManagedTensorVersioned*)capsule->managed;
  capsule->managed = NULL;
  return TENSORSPAN_OK;
}

static inline void tensorspan_capsule_finalize(napi_env env, void* data, void* hint) {
  tensorspan_capsule* capsule = (tensorspan_capsule*)data;
  (void)env;
  (void)hint;
  tensorspan_run_deleter((struct DLManagedTensorVersioned*)capsule->managed);
  free(capsule);
}

/* Makes a versioned capsule. On success it owns `managed`, whose deleter the garbage collector runs if nobody consumes
 * it. On failure the caller still owns `managed`. */
static inline tensorspan_status tensorspan_capsule_create(napi_env env, struct DLManagedTensorVersioned* managed,
                                                          napi_value* out) {
  tensorspan_capsule* capsule = NULL;
  if (managed == NULL || out == NULL) return TENSORSPAN_INVALID_ARGUMENT;
  capsule = (tensorspan_capsule*)calloc(1, sizeof(tensorspan_capsule));
  if (capsule == NULL) return TENSORSPAN_OUT_OF_MEMORY;
  if (napi_create_external(env, capsule, tensorspan_capsule_finalize, NULL, out) != napi_ok) {
    free(capsule);
    return TENSORSPAN_SYSTEM_ERROR;
  }
  if (napi_type_tag_object(env, *out, &tensorspan_versioned_tag) != napi_ok) return TENSORSPAN_SYSTEM_ERROR;
  capsule->managed = managed;
  return TENSORSPAN_OK;
}

#endif
