/* The C interface of tensorspan: tensors in and out as DLPack. Link with libtensorspan.
 *
 * Include the official dlpack.h (1.0 or later) to look inside a struct. Every function is thread-safe, lets no
 * exception escape, and leaves its `out` argument alone when it fails. Node addons want tensorspan_node.h. */
#ifndef TENSORSPAN_H
#define TENSORSPAN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define TENSORSPAN_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

struct DLManagedTensorVersioned;

/* One reference to a tensor. Its shape and dtype never change. */
typedef struct tensorspan_tensor tensorspan_tensor;

/* The numbers never change; new ones may be added. */
typedef enum tensorspan_status {
  TENSORSPAN_OK = 0,
  TENSORSPAN_INVALID_ARGUMENT = 1,
  TENSORSPAN_INVALID_SHAPE = 2,
  TENSORSPAN_INVALID_DTYPE = 3,
  /* A struct that is malformed, or has a version, device or type that is not supported. */
  TENSORSPAN_INVALID_DLPACK = 4,
  TENSORSPAN_TOO_LARGE = 5,
  TENSORSPAN_OUT_OF_MEMORY = 6,
  TENSORSPAN_CONSUMED = 7,
  TENSORSPAN_SYSTEM_ERROR = 8,
  /* The call would read the elements of a tensor that is on a GPU. */
  TENSORSPAN_WRONG_DEVICE = 9
} tensorspan_status;

/* Why this thread's last failed call failed, or "". Good until its next failure. */
TENSORSPAN_API const char* tensorspan_last_error(void);

/* A contiguous tensor of zeros in pooled shared memory, aligned to 64 bytes. `dtype` is a name such as "float32". */
TENSORSPAN_API tensorspan_status tensorspan_zeros(const char* dtype, const int64_t* shape, size_t rank,
                                                  tensorspan_tensor** out);

/* Views the memory of `managed`, and takes it over only on success. Its deleter then runs exactly once, on the thread
 * that drops the last reference. Misaligned data is copied, and the deleter runs before this returns. */
TENSORSPAN_API tensorspan_status tensorspan_from_dlpack(struct DLManagedTensorVersioned* managed,
                                                        tensorspan_tensor** out);

/* A struct over the same memory, with its own reference. The caller must run its deleter once, on any thread. */
TENSORSPAN_API tensorspan_status tensorspan_to_dlpack(const tensorspan_tensor* tensor,
                                                      struct DLManagedTensorVersioned** out);

/* A contiguous, writable copy. The values are converted to `dtype` unless that is NULL. */
TENSORSPAN_API tensorspan_status tensorspan_copy(const tensorspan_tensor* tensor, const char* dtype,
                                                 tensorspan_tensor** out);

/* Drops the reference. Does nothing for NULL. */
TENSORSPAN_API void tensorspan_release(tensorspan_tensor* tensor);

/* Gives a struct back to its producer. Both the struct and its deleter may be NULL. */
static inline void tensorspan_run_deleter(struct DLManagedTensorVersioned* managed) {
  /* DLPack keeps the deleter after the version and the context in every major version. */
  void (*deleter)(struct DLManagedTensorVersioned*) = NULL;
  if (managed == NULL) return;
  memcpy(&deleter, (const char*)managed + 2 * sizeof(uint32_t) + sizeof(void*), sizeof(deleter));
  if (deleter != NULL) deleter(managed);
}

#ifdef __cplusplus
}
#endif

#endif
