#include "core/formats/mega/name_map.h"

#include "core/formats/mega/metadata.h"
#include "core/value/json_events.h"

namespace tensorspan::mega {

struct NameMap::Listener {
  std::vector<Pair>& pairs;
  bool is_inside = false;
  bool has_only_text = true;

  void null() { has_only_text = false; }
  void boolean(bool) { has_only_text = false; }
  void number(std::string_view) { has_only_text = false; }
  void key(std::string_view name) { pairs.push_back({name, {}}); }
  void text(std::string_view text) {
    has_only_text &= is_inside;
    if (has_only_text) pairs.back().text = text;
  }
  void open(Value::Kind kind) { has_only_text &= kind == Value::Kind::Dict && !std::exchange(is_inside, true); }
  void close() {}
};

NameMap::NameMap(const File& file, const Value& metadata, std::string_view key) {
  std::string_view json = find_text(file, metadata, key).value_or("");
  if (json.empty()) return;
  if (json.starts_with("\xef\xbb\xbf")) json.remove_prefix(3);
  json_ = json;
  Listener listener{pairs_};
  try {
    read_json_events(json_, "its JSON", listener);
  } catch (const Error& error) {
    file.refuse("its ", key, " cannot be read: ", error.what());
  }
  if (!listener.has_only_text) file.refuse("its ", key, " is not an object from names to text.");
  if (const Pair* repeat = table_.emplace(pairs_).first_repeat()) {
    file.refuse("its ", key, " cannot be read: its JSON has the key ", quote(repeat->name), " twice.");
  }
}

std::string_view NameMap::operator[](std::string_view name) const {
  if (next_ < pairs_.size() && pairs_[next_].name == name) return pairs_[next_++].text;
  const std::optional<size_t> found = table_ ? table_->find(name) : std::nullopt;
  if (!found) return {};
  next_ = *found + 1;
  return pairs_[*found].text;
}

}  // namespace tensorspan::mega
