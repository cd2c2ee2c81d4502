#include "core/os/library.h"

#include <dlfcn.h>

namespace tensorspan::os {

Library::Library(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) failure_ = dlerror();
}

void* Library::find(const char* symbol) const { return handle_ == nullptr ? nullptr : dlsym(handle_, symbol); }

void* find_in_program(const char* symbol) { return dlsym(RTLD_DEFAULT, symbol); }

void* find_in_loaded_library(const std::string& path, const char* symbol) {
  void* const handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* const address = dlsym(handle, symbol);
  dlclose(handle);
  return address;
}

}  // namespace tensorspan::os
