// Another library's addon, which trades tensors with tensorspan through capsules.
#include <dlpack.h>
#include <stdatomic.h>

#include "tensorspan_node.h"

#define PRODUCED_LENGTH 6

typedef struct {
  DLManagedTensorVersioned managed;
  int64_t shape[2];
  // One spare element, so that the data can start at any byte of the first.
  float values[PRODUCED_LENGTH + 1];
} Produced;

static atomic_int deletions;

static void delete_produced(DLManagedTensorVersioned* managed) {
  ++deletions;
  free(managed->manager_ctx);
}

static napi_value argument(napi_env env, napi_callback_info info, size_t index) {
  napi_value arguments[3];
  size_t count = 3;
  napi_get_cb_info(env, info, &count, arguments, NULL, NULL);
  return arguments[index];
}

static uint32_t integer_argument(napi_env env, napi_callback_info info, size_t index) {
  uint32_t value = 0;
  napi_get_value_uint32(env, argument(env, info, index), &value);
  return value;
}

static napi_value number(napi_env env, double value) {
  napi_value result = NULL;
  napi_create_double(env, value, &result);
  return result;
}

// produce(flags, byteOffset, lanes): a capsule of float32[2, 3] that holds 0 to 5.
static napi_value produce(napi_env env, napi_callback_info info) {
  const float values[PRODUCED_LENGTH] = {0, 1, 2, 3, 4, 5};
  const uint32_t offset = integer_argument(env, info, 1) % sizeof(float);
  const uint16_t lanes = (uint16_t)integer_argument(env, info, 2);
  Produced* produced = malloc(sizeof(Produced));
  produced->shape[0] = 2;
  produced->shape[1] = 3;
  memcpy((char*)produced->values + offset, values, sizeof(values));
  produced->managed = (DLManagedTensorVersioned){
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = produced,
      .deleter = delete_produced,
      .flags = integer_argument(env, info, 0),
      .dl_tensor = {produced->values, {kDLCPU, 0}, 2, {kDLFloat, 32, lanes ? lanes : 1}, produced->shape, NULL, offset},
  };
  napi_value capsule = NULL;
  if (tensorspan_capsule_create(env, &produced->managed, &capsule) != TENSORSPAN_OK) free(produced);
  return capsule;
}

static void negate_vector(const DLTensor* tensor) {
  float* first = (float*)((char*)tensor->data + tensor->byte_offset);
  for (int64_t i = 0; i < tensor->shape[0]; ++i) first[i * tensor->strides[0]] *= -1;
}

// negate(capsule): consumes a versioned capsule of a float32 vector, negates it in place, and returns the status.
static napi_value negate(napi_env env, napi_callback_info info) {
  DLManagedTensorVersioned* managed = NULL;
  const tensorspan_status status = tensorspan_capsule_take(env, argument(env, info, 0), &managed);
  if (status == TENSORSPAN_OK) {
    negate_vector(&managed->dl_tensor);
    managed->deleter(managed);
  }
  return number(env, status);
}

// The same for a legacy capsule, written from the format in docs/c-api.md with none of our helpers.
static napi_value negate_legacy(napi_env env, napi_callback_info info) {
  const napi_type_tag tag = {0x8f3b1c6a52d94e07ULL, 0xb41d7e90c3a65f20ULL};
  bool is_tagged = false;
  void* data = NULL;
  napi_check_object_type_tag(env, argument(env, info, 0), &tag, &is_tagged);
  if (!is_tagged || napi_get_value_external(env, argument(env, info, 0), &data) != napi_ok) return number(env, -1);
  DLManagedTensor** slot = data;
  DLManagedTensor* managed = *slot;
  if (managed == NULL) return number(env, -1);
  *slot = NULL;
  negate_vector(&managed->dl_tensor);
  managed->deleter(managed);
  return number(env, 0);
}

// An external of the kind that any addon may have, whose pointer must never be followed.
static napi_value unrelated_external(napi_env env, napi_callback_info info) {
  (void)info;
  napi_value external = NULL;
  napi_create_external(env, (void*)8, NULL, NULL, &external);
  return external;
}

static napi_value count_deletions(napi_env env, napi_callback_info info) {
  (void)info;
  return number(env, deletions);
}

NAPI_MODULE_INIT() {
  const napi_property_descriptor functions[] = {
      {.utf8name = "produce", .method = produce},
      {.utf8name = "negate", .method = negate},
      {.utf8name = "negateLegacy", .method = negate_legacy},
      {.utf8name = "unrelatedExternal", .method = unrelated_external},
      {.utf8name = "deletions", .method = count_deletions},
  };
  napi_define_properties(env, exports, sizeof(functions) / sizeof(functions[0]), functions);
  return exports;
}
