#pragma once

#include <span>

#include "core/value/value.h"

namespace tensorspan {

/// The first few names in quotes, and how many more there are.
std::string some_of(std::span<const std::string> names);

/// What a conversion dropped, changed or left alone.
class Notes {
 public:
  /// `message` is a sentence with no full stop, which the names will follow. Notes with one message become one.
  void add(std::string_view code, const std::string& message, std::optional<std::string> name = {});
  /// Adds the notes of `other`, with `prefix` before each of their names.
  void add_all(const Notes& other, const std::string& prefix = {});
  /// Gives the notes as a list of dicts of code, message and names.
  Value to_value() const;

 private:
  struct Note {
    std::string code;
    std::string message;
    std::vector<std::string> names;
  };
  std::vector<Note> notes_;
};

}  // namespace tensorspan
