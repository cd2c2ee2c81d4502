#pragma once

#include "python/fast_path/messages.h"
#include "python/fast_path/thread_modes.h"

namespace tensorspan::python {

/// Runs a CALL. It finds the function, decodes the arguments and makes the call for as long as nothing needs a rule of
/// `Invoker`'s, and hands the call to that as soon as something may.
class Caller {
 public:
  explicit Caller(PyObject* parts);

  /// Gives a tuple of the objects that the call refers to, or nothing unless they are all the worker's own.
  std::optional<Ref> find_handles(const Message& call) const;
  /// Returns what the function does, and throws `Raised` for its exception.
  Ref call(const Message& call, PyObject* tensors, PyObject* handles);

  ThreadModes& modes() { return modes_; }

 private:
  struct Decoded {
    Ref args;
    std::optional<Ref> kwargs;
  };

  std::optional<Ref> find_function(PyObject* target, PyObject* handles) const;
  std::optional<Decoded> decode_arguments(const Message& call, const PlainDecoder::Call& context) const;
  bool may_step_iterator(PyObject* function, PyObject* handles) const;
  bool has_imported() const;
  /// `function` is null unless it has been found, which must not happen twice.
  Ref invoke(const Message& call, PyObject* tensors, PyObject* handles, PyObject* function) const;

  PlainRules rules_;
  ThreadModes modes_;
  Ref handles_;
  Ref known_targets_;
  Ref special_functions_;
  Ref method_types_;
  Ref hints_for_;
  Ref upkeep_;
  Ref invoke_;
  Ref call_restoring_modes_;
  Ref step_iterator_;
  Ref no_args_{PyTuple_New(0)};
  PyObject* modules_ = PyImport_GetModuleDict();
};

}  // namespace tensorspan::python
