#include "core/checkpoint/notes.h"

#include <algorithm>

namespace tensorspan {

std::string some_of(std::span<const std::string> names) {
  constexpr size_t kShown = 3;
  const size_t shown = names.size() <= kShown + 1 ? names.size() : kShown;
  std::string list;
  for (size_t at = 0; at < shown; ++at) list += (at > 0 ? ", " : "") + quote(names[at]);
  return shown == names.size() ? list : list + " and " + std::to_string(names.size() - shown) + " more";
}

void Notes::add(std::string_view code, const std::string& message, std::optional<std::string> name) {
  auto note = std::ranges::find(notes_, message, &Note::message);
  if (note == notes_.end()) note = notes_.insert(note, {std::string(code), message, {}});
  if (name) note->names.push_back(std::move(*name));
}

void Notes::add_all(const Notes& other, const std::string& prefix) {
  for (const Note& note : other.notes_) {
    add(note.code, note.message);
    for (const std::string& name : note.names) add(note.code, note.message, prefix + name);
  }
}

Value Notes::to_value() const {
  Value list = Value::of(Value::Kind::List);
  for (const Note& note : notes_) {
    Value names = Value::of(Value::Kind::List);
    // A file's name need not be UTF-8, and would then not reach the languages as text.
    for (const std::string& name : note.names)
      names.children.push_back(Value::from_text(is_utf8(name) ? name : quote(name)));
    Value& dict = list.children.emplace_back(Value::of(Value::Kind::Dict));
    dict.append("code", Value::from_text(note.code));
    dict.append("message",
                Value::from_text(note.message + (note.names.empty() ? "" : ": " + some_of(note.names)) + "."));
    dict.append("names", std::move(names));
  }
  return list;
}

}  // namespace tensorspan
