// Uploads four bytes and reads them back, with the bug that its argument names. It prints what it read.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void**, int);
int cuCtxPushCurrent_v2(void*);
int cuCtxPopCurrent_v2(void**);
int cuStreamCreate(void**, unsigned);
int cuStreamSynchronize(void*);
int cuMemAlloc_v2(uint64_t*, size_t);
int cuMemFree_v2(uint64_t);
int cuMemcpyHtoDAsync_v2(uint64_t, const void*, size_t, void*);
int cuMemcpyDtoHAsync_v2(void*, uint64_t, size_t, void*);

static void check(int status) {
  if (status == 0) return;
  printf("error %d", status);
  exit(1);
}

int main(int argc, char** argv) {
#define BUG(name) (argc > 1 && strcmp(argv[1], name) == 0)
  void *context, *up, *down;
  uint64_t memory;
  uint32_t sent = 0x12345678, received = 0;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  if (!BUG("no-push")) check(cuCtxPushCurrent_v2(context));
  check(cuStreamCreate(&up, 1));
  check(cuStreamCreate(&down, 1));
  check(cuMemAlloc_v2(&memory, sizeof sent));

  check(cuMemcpyHtoDAsync_v2(memory, &sent, sizeof sent, up));
  if (BUG("reused-source")) sent = 0xbad;
  if (!BUG("no-upload-wait")) check(cuStreamSynchronize(up));
  if (BUG("host-access")) received = *(volatile uint32_t*)memory;

  check(cuMemcpyDtoHAsync_v2(&received, memory, sizeof received, down));
  if (BUG("early-free")) check(cuMemFree_v2(memory));
  if (!BUG("no-download-wait")) check(cuStreamSynchronize(down));
  printf("%x", received);

  if (!BUG("no-pop")) check(cuCtxPopCurrent_v2(&context));
  return 0;
}
