#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "core/value/value.h"

namespace tensorspan::pytorch {

/// Writes one pickle of protocol 2, with only the opcodes that `torch.load(weights_only=True)` knows.
class Pickler {
 public:
  /// Writes the item at a position. It is called once for each, and later mentions give the same object.
  using WriteItem = std::function<void(Pickler&, size_t)>;

  /// Throws `Code::Unsupported`, with a message fragment that has the path, for a value that such a pickle cannot hold.
  static std::string dump(const Value& root, WriteItem write_item);

  // Each of the methods below pushes one object.

  void value(const Value& value);
  void none() { out_ += 'N'; }
  void boolean(bool value) { out_ += value ? '\x88' : '\x89'; }
  void integer(int64_t value);
  void text(std::string_view utf8);
  void dims(std::span<const int64_t> values);
  /// The last dot of `name` ends the module.
  void global(std::string_view name);

  template <typename Write>
  void tuple(Write&& write_items) {
    out_ += '(';
    write_items();
    out_ += 't';
  }
  template <typename Write>
  void call(std::string_view function, Write&& write_args) {
    global(function);
    tuple(write_args);
    out_ += 'R';
  }
  /// Pushes what the loader gives for a persistent id.
  template <typename Write>
  void persistent(Write&& write_id) {
    tuple(write_id);
    out_ += 'Q';
  }

 private:
  explicit Pickler(WriteItem write_item) : write_item_(std::move(write_item)) {}

  void number(char opcode, uint64_t value, unsigned width);
  template <typename Key, typename Write>
  void once(std::unordered_map<Key, uint32_t>& memo, Key key, Write&& write);
  void big_integer(std::string_view decimal);
  void bytes(std::string_view data);
  void children(const Value& parent);
  void list(const Value& parent);
  void set_items(const Value& dict);
  void object(const Value& record);
  void check_key(const Value& key) const;
  [[noreturn]] void refuse(const std::string& why) const;

  WriteItem write_item_;
  std::string out_;
  std::unordered_map<std::string, uint32_t> globals_;
  std::unordered_map<size_t, uint32_t> items_;
  uint32_t memo_size_ = 0;
  /// The containers around the value that is being written, each with its position in their `children`.
  std::vector<std::pair<const Value*, size_t>> path_;
};

}  // namespace tensorspan::pytorch
