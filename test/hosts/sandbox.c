// An LD_AUDIT library that makes Node treat our addon as a runtime with V8's sandbox does: Node-API refuses external
// buffers, and V8 aborts when it is given outside memory.
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>
#include <string.h>

enum { kNoExternalBuffersAllowed = 22 };

static int refuse(void) { return kNoExternalBuffersAllowed; }

unsigned la_version(unsigned version) { return version; }

unsigned la_objopen(struct link_map* object, Lmid_t space, uintptr_t* cookie) {
  return strstr(object->l_name, "/tensorspan.node") ? LA_FLG_BINDFROM : LA_FLG_BINDTO;
}

uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned index, uintptr_t* from, uintptr_t* to, unsigned* flags,
                       const char* name) {
  if (!strcmp(name, "napi_create_external_arraybuffer") || !strcmp(name, "napi_create_external_buffer")) {
    return (uintptr_t)refuse;
  }
  if (!strcmp(name, "_ZN2v811ArrayBuffer15NewBackingStoreEPvmPFvS1_mS1_ES1_")) return (uintptr_t)abort;
  return symbol->st_value;
}
