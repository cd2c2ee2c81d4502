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

Ref call_in_libraries(PyObject*, Arguments arguments) {
  const std::string name(to_text(arguments[0]));
  const auto argument = static_cast<int>(to_integer(arguments[1]));
  std::set<void*> functions{os::find_in_program(name.c_str())};
  for (const std::string& path : os::loaded_libraries())
    functions.insert(os::find_in_loaded_library(path, name.c_str()));
  functions.erase(nullptr);
  for (void* const function : functions) reinterpret_cast<void (*)(int)>(function)(argument);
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

Ref has_shared_memory(PyObject*, Arguments) { return from_bool(os::has_shared_anonymous_memory()); }

Ref prepare_pages(PyObject*, Arguments) {
  os::prepare_pages_for_forks();
  return none();
}

Ref own_memory(PyObject*, Arguments) {
  own_inherited_memory();
  return none();
}

PyMethodDef functions[] = {method<list_foreign_threads, 0>("foreign_threads"),
                           method<call_in_libraries, 2>("call_in_libraries"),
                           method<has_cuda_started, 0>("has_cuda_started"),
                           method<flush_c_streams, 0>("flush_c_streams"),
                           method<find_path_to_reopen, 1>("path_to_reopen"),
                           method<close_in_later_forks, 1>("close_in_forks"),
                           method<has_shared_memory, 0>("has_shared_anonymous_memory"),
                           method<prepare_pages, 0>("prepare_pages_for_forks"),
                           method<own_memory, 0>("own_inherited_memory"),
                           {}};

}  // namespace

void define_template_process(PyObject* module) { add_functions(module, functions); }

}  // namespace tensorspan::python
