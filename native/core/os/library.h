#pragma once

#include <string>

namespace tensorspan::os {

/// A shared library that stays loaded until the process ends.
class Library {
 public:
  /// Loads the library at `path`, or searches for it if `path` is a bare name. Its symbols stay out of other libraries'
  /// sight.
  explicit Library(const std::string& path);

  /// The system's reason for not loading the library, or empty if it is loaded.
  const std::string& failure() const { return failure_; }
  /// The address of an exported symbol, or null.
  void* find(const char* symbol) const;

 private:
  void* handle_;
  std::string failure_;
};

/// The address of a symbol that the running program exports, such as one of V8's or of CPython's, or null.
void* find_in_program(const char* symbol);

/// The address of a symbol in a library or in those that it needs. It is null unless that library is loaded already.
void* find_in_loaded_library(const std::string& path, const char* symbol);

}  // namespace tensorspan::os
