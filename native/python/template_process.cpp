// What python/tensorspan/_preload/ cannot do from Python.

#include "python/template_process.h"

#include <cstdio>
#include <set>

#include "core/cuda/loader.h"
#include "core/memory/fork.h"
#include "core/os/fork.h"
#include "core/os/library.h"
#include "core/os/own_process.h"

namespace tensorspan::python {
namespace {

Ref list_foreign_threads(PyObject*, Arguments) {
  Ref names(PyDict_New());
  for (const auto& [id, name] : os::foreign_threads()) {
    // The system cuts a long name short, perhaps within a character.
    const Ref text(PyUnicode_DecodeUTF8(name.data(), static_cast<Py_ssize_t>(name.size()), "replace"));
    if (PyDict_SetItem(names.get(), Ref(PyLong_FromLongLong(id)).get(), text.get()) != 0) throw Raised{};
  }
  return names;
}

// Each wheel may bring its own copy of the OpenMP runtime.
Ref end_openmp_threads(PyObject*, Arguments) {
  constexpr const char* kPause = "omp_pause_resource_all";
  constexpr int kPauseHard = 2;
  std::set<void*> functions{os::find_in_program(kPause)};
  for (const std::string& path : os::loaded_libraries()) functions.insert(os::find_in_loaded_library(path, kPause));
  functions.erase(nullptr);
  for (void* const pause : functions) reinterpret_cast<int (*)(int)>(pause)(kPauseHard);
  return none();
}

Ref has_cuda_started(PyObject*, Arguments) { return from_bool(cuda::has_started()); }

Ref flush_c_streams(PyObject*, Arguments) {
  without_gil([] { std::fflush(nullptr); });
  return none();
}

Ref find_path_to_reopen(PyObject*, Arguments arguments) {
  return from_text(os::path_to_reopen(static_cast<int>(to_integer(arguments[0]))));
}

Ref close_in_later_forks(PyObject*, Arguments arguments) {
  os::close_in_forks(static_cast<int>(to_integer(arguments[0])));
  return none();
}

Ref shed_pages(PyObject*, Arguments) {
  os::shed_idle_pages();
  return none();
}

Ref own_memory(PyObject*, Arguments) {
  own_inherited_memory();
  return none();
}

PyMethodDef functions[] = {method<list_foreign_threads, 0>("foreign_threads"),
                           method<end_openmp_threads, 0>("end_openmp_threads"),
                           method<has_cuda_started, 0>("has_cuda_started"),
                           method<flush_c_streams, 0>("flush_c_streams"),
                           method<find_path_to_reopen, 1>("path_to_reopen"),
                           method<close_in_later_forks, 1>("close_in_forks"),
                           method<shed_pages, 0>("shed_idle_pages"),
                           method<own_memory, 0>("own_inherited_memory"),
                           {}};

}  // namespace

void define_template_process(PyObject* module) { add_functions(module, functions); }

}  // namespace tensorspan::python
