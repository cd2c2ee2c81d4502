// AddressSanitizer asks for a new thread's attributes before it has registered the thread's stack. A leak check at that
// moment finds no pointer to them, and reports them. libFuzzer starts a thread just before its first checks.

#include <pthread.h>
#include <sanitizer/lsan_interface.h>

extern "C" int __real_pthread_getattr_np(pthread_t thread, pthread_attr_t* attributes);

/// Only the sanitizer calls this, on a thread that cannot run instrumented code yet.
extern "C" [[clang::disable_sanitizer_instrumentation]] int __wrap_pthread_getattr_np(pthread_t thread,
                                                                                      pthread_attr_t* attributes) {
  __lsan_disable();
  const int status = __real_pthread_getattr_np(thread, attributes);
  __lsan_enable();
  return status;
}
