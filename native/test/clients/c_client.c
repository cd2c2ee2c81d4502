#include <dlpack.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorspan.h"

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "c_client.c:%d: %s does not hold. Last error: %s\n", line, condition, tensorspan_last_error());
  exit(1);
}

static float values[6] = {0, 1, 2, 3, 4, 5};
static int64_t shape[2] = {3, 2};
static int64_t column_major[2] = {1, 3};

static void count_deletion(DLManagedTensorVersioned* managed) { ++*(int*)managed->manager_ctx; }

static DLManagedTensorVersioned lend_values(int* deletions) {
  return (DLManagedTensorVersioned){
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = deletions,
      .deleter = count_deletion,
      .dl_tensor = {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, column_major, 0},
  };
}

static void an_export_outlives_its_tensor(void) {
  tensorspan_tensor* tensor = NULL;
  DLManagedTensorVersioned* managed = NULL;
  CHECK(tensorspan_zeros("bfloat16", shape, 2, &tensor) == TENSORSPAN_OK);
  CHECK(tensorspan_to_dlpack(tensor, &managed) == TENSORSPAN_OK);
  tensorspan_release(tensor);

  const DLTensor* view = &managed->dl_tensor;
  CHECK(managed->version.major == DLPACK_MAJOR_VERSION && managed->flags == 0);
  CHECK(view->device.device_type == kDLCPU && view->ndim == 2 && view->byte_offset == 0);
  CHECK(view->dtype.code == kDLBfloat && view->dtype.bits == 16 && view->dtype.lanes == 1);
  CHECK(view->shape[0] == 3 && view->shape[1] == 2 && view->strides[0] == 2 && view->strides[1] == 1);
  CHECK((uintptr_t)view->data % 64 == 0 && ((uint16_t*)view->data)[5] == 0);
  managed->deleter(managed);
}

static void the_deleter_runs_once_after_the_last_reference(void) {
  int deletions = 0;
  DLManagedTensorVersioned lent = lend_values(&deletions);
  lent.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  tensorspan_tensor* tensor = NULL;
  DLManagedTensorVersioned* again = NULL;
  CHECK(tensorspan_from_dlpack(&lent, &tensor) == TENSORSPAN_OK);
  CHECK(tensorspan_to_dlpack(tensor, &again) == TENSORSPAN_OK);
  CHECK(again->dl_tensor.data == values && again->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
  tensorspan_release(tensor);
  CHECK(deletions == 0);
  tensorspan_run_deleter(again);
  CHECK(deletions == 1);
}

static void a_copy_is_contiguous_and_converted(void) {
  int deletions = 0;
  DLManagedTensorVersioned lent = lend_values(&deletions);
  tensorspan_tensor* tensor = NULL;
  tensorspan_tensor* copy = NULL;
  DLManagedTensorVersioned* managed = NULL;
  CHECK(tensorspan_from_dlpack(&lent, &tensor) == TENSORSPAN_OK);
  CHECK(tensorspan_copy(tensor, "int32", &copy) == TENSORSPAN_OK);
  tensorspan_release(tensor);
  CHECK(deletions == 1);
  CHECK(tensorspan_to_dlpack(copy, &managed) == TENSORSPAN_OK);
  const int32_t expected[6] = {0, 3, 1, 4, 2, 5};
  CHECK(memcmp(managed->dl_tensor.data, expected, sizeof(expected)) == 0);
  managed->deleter(managed);
  tensorspan_release(copy);
}

static void a_refused_struct_stays_with_the_caller(void) {
  int deletions = 0;
  DLManagedTensorVersioned lent = lend_values(&deletions);
  lent.dl_tensor.device.device_type = kDLROCM;
  tensorspan_tensor* tensor = NULL;
  CHECK(tensorspan_from_dlpack(&lent, &tensor) == TENSORSPAN_INVALID_DLPACK);
  CHECK(strstr(tensorspan_last_error(), "device type 10") != NULL);
  CHECK(tensor == NULL && deletions == 0);

  lent = lend_values(&deletions);
  CHECK(tensorspan_from_dlpack(&lent, NULL) == TENSORSPAN_INVALID_ARGUMENT && deletions == 0);
}

static void bad_arguments_give_a_status(void) {
  const int64_t negative[1] = {-1};
  const int64_t vast[2] = {INT64_MAX, INT64_MAX};
  const int64_t petabyte[1] = {(int64_t)1 << 50};
  tensorspan_tensor* tensor = NULL;
  DLManagedTensorVersioned* managed = NULL;
  CHECK(tensorspan_zeros("float33", shape, 2, &tensor) == TENSORSPAN_INVALID_DTYPE);
  CHECK(tensorspan_zeros(NULL, shape, 2, &tensor) == TENSORSPAN_INVALID_ARGUMENT);
  CHECK(tensorspan_zeros("int8", NULL, 2, &tensor) == TENSORSPAN_INVALID_ARGUMENT);
  CHECK(tensorspan_zeros("int8", negative, 1, &tensor) == TENSORSPAN_INVALID_SHAPE);
  CHECK(tensorspan_zeros("int8", shape, 1000000, &tensor) == TENSORSPAN_INVALID_SHAPE);
  CHECK(tensorspan_zeros("int8", vast, 2, &tensor) == TENSORSPAN_TOO_LARGE);
  CHECK(tensorspan_zeros("int8", petabyte, 1, &tensor) == TENSORSPAN_OUT_OF_MEMORY);
  CHECK(tensorspan_from_dlpack(NULL, &tensor) == TENSORSPAN_INVALID_ARGUMENT);
  CHECK(tensorspan_to_dlpack(NULL, &managed) == TENSORSPAN_INVALID_ARGUMENT);
  CHECK(tensorspan_copy(NULL, NULL, &tensor) == TENSORSPAN_INVALID_ARGUMENT);
  CHECK(tensor == NULL && managed == NULL);
  tensorspan_release(NULL);
  tensorspan_run_deleter(NULL);
}

static void* fail_on_another_thread(void* unused) {
  tensorspan_tensor* tensor = NULL;
  CHECK(strcmp(tensorspan_last_error(), "") == 0);
  CHECK(tensorspan_zeros("theirs", NULL, 0, &tensor) == TENSORSPAN_INVALID_DTYPE);
  return unused;
}

static void each_thread_has_its_own_last_error(void) {
  tensorspan_tensor* tensor = NULL;
  pthread_t thread;
  CHECK(tensorspan_zeros("mine", NULL, 0, &tensor) == TENSORSPAN_INVALID_DTYPE);
  CHECK(pthread_create(&thread, NULL, fail_on_another_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
  CHECK(strstr(tensorspan_last_error(), "\"mine\"") != NULL);
}

int main(void) {
  an_export_outlives_its_tensor();
  the_deleter_runs_once_after_the_last_reference();
  a_copy_is_contiguous_and_converted();
  a_refused_struct_stays_with_the_caller();
  bad_arguments_give_a_status();
  each_thread_has_its_own_last_error();
  return 0;
}
