// An addon whose one function, `fuzz(args, counters, target)`, has libFuzzer drive JavaScript. It never returns.
// `target(input)` records its coverage in the Buffer `counters`, and returns whether the input passed.

#include <node_api.h>
#include <stdlib.h>

int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*run)(const uint8_t*, size_t));
void __sanitizer_cov_8bit_counters_init(uint8_t* start, uint8_t* end);
void __sanitizer_cov_pcs_init(const uintptr_t* start, const uintptr_t* end);

enum { kMostArgs = 32, kLongestArg = 4096 };

static napi_env env;
static napi_value target;

static void check(napi_status status) {
  if (status != napi_ok) abort();
}

static int run(const uint8_t* data, size_t size) {
  napi_handle_scope scope;
  napi_value input, result;
  bool has_passed = false;
  check(napi_open_handle_scope(env, &scope));
  check(napi_create_buffer_copy(env, size, data, NULL, &input));
  check(napi_call_function(env, target, target, 1, &input, &result));
  check(napi_get_value_bool(env, result, &has_passed));
  if (!has_passed) abort();
  check(napi_close_handle_scope(env, scope));
  return 0;
}

static napi_value fuzz(napi_env caller, napi_callback_info info) {
  static char words[kMostArgs][kLongestArg];
  static char* args[kMostArgs + 1];
  napi_value given[3], word;
  size_t count = 3;
  uint32_t length = 0;
  env = caller;
  check(napi_get_cb_info(env, info, &count, given, NULL, NULL));
  check(napi_get_array_length(env, given[0], &length));
  if (length > kMostArgs) abort();
  for (uint32_t at = 0; at < length; ++at) {
    check(napi_get_element(env, given[0], at, &word));
    check(napi_get_value_string_utf8(env, word, args[at] = words[at], kLongestArg, NULL));
  }

  void* counters = NULL;
  check(napi_get_buffer_info(env, given[1], &counters, &count));
  __sanitizer_cov_8bit_counters_init(counters, (uint8_t*)counters + count);
  // libFuzzer counts coverage by a table that has an address and flags for each counter.
  const uintptr_t* table = calloc(2 * count, sizeof *table);
  __sanitizer_cov_pcs_init(table, table + 2 * count);

  target = given[2];
  int argc = (int)length;
  char** argv = args;
  exit(LLVMFuzzerRunDriver(&argc, &argv, run));
}

NAPI_MODULE_INIT() {
  napi_value function = exports;
  check(napi_create_function(env, "fuzz", NAPI_AUTO_LENGTH, fuzz, NULL, &function));
  return function;
}
