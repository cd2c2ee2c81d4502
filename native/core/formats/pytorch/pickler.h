#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "core/checkpoint/format_writer.h"
#include "core/formats/pytorch/harmless.h"

namespace tensorspan::pytorch {

/// Writes one pickle of protocol 2. For what `torch.load(weights_only=True)` takes, it uses only the opcodes that this
/// knows. pickler.cpp has the plain values, and pickler_classes.cpp the records and origins.
class Pickler {
 public:
  /// What one mention of an item is to be in Python.
  struct ItemForm {
    enum Class : uint8_t { kTensor, kParameter, kSubclass, kStorage, kArray } type = kTensor;
    bool requires_grad = false;
  };
  /// Writes an item. It is called once for each position and form, and later mentions give the same object.
  using WriteItem = std::function<void(Pickler&, const Value& item, ItemForm)>;

  struct Result {
    std::string bytes;
    /// The classes that were written as plain data, under `Objects::Data`.
    std::vector<std::string> replaced;
  };

  /// Throws `Code::Unsupported`, with a message fragment that has the path, for a value that it cannot or may not
  /// write.
  static Result dump(const Value& root, Objects objects, WriteItem write_item);

  // Each of the methods below pushes one object.

  void value(const Value& value);
  void none() { out_ += 'N'; }
  void empty_dict() { out_ += '}'; }
  void boolean(bool value) { out_ += value ? '\x88' : '\x89'; }
  void integer(int64_t value);
  void text(std::string_view utf8);
  void dims(std::span<const int64_t> values);
  /// The last dot of `name` ends the module.
  void global(std::string_view name);
  /// `item` has the origin of an array, and `elements` are its bytes in row-major order.
  void numpy_array(const Value& item, DType dtype, std::span<const int64_t> shape, std::string_view elements);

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
  Pickler(const Value& root, Objects objects, WriteItem write_item)
      : objects_(objects), write_item_(std::move(write_item)), shared_(root), is_harmless_(shared_) {}

  void number(char opcode, uint64_t value, unsigned width);
  void big_integer(std::string_view decimal);
  void bytes(std::string_view data);
  void plain(const Value& value);
  void child(const Value& parent, size_t at);
  void children(const Value& parent, size_t first = 0);
  void append_all(const Value& list);
  /// `pairs` is a dict, or a list of keys with their values.
  void set_all(const Value& pairs);
  void mapping(const Value& owner, const Value& pairs);
  void set(const Value& owner, const Value& members);
  void check_key(const Value& key);
  [[noreturn]] void refuse(const std::string& why) const;

  uint32_t put();
  void get(uint32_t slot);
  void once(const std::string& key, const std::function<void()>& write);
  /// Notes that the top of the stack is `value`, if that may be mentioned again.
  void remember(const Value& value);
  /// Has `write` push `value` from parts, which may mention it. Returns false if they have, and so written all of it.
  bool construct(const Value& value, const std::function<void()>& write);

  /// Whether a class that is not known to be harmless is written as itself. Throws unless the caller has chosen.
  bool keeps(std::string_view name);
  bool is_stand_in_for(const Value& record);
  void object(const Value& record);
  /// Follows an empty dict, and leaves it open for the fields.
  void start_stand_in(const std::string& name, bool uses_new);
  /// Whether a dict is a `defaultdict` that is written as data, since the object around it is.
  bool is_stand_in_mapping(const Value& owner) const;
  void stand_in(const Value& record);
  void build(const Value& owner, const Value& record, const Value* more_entries);
  void callable(const Value& record);
  void item(const Value& item);
  /// Pushes an empty dict of the class that `owner` was.
  void start_mapping(const Value& owner);
  void finish_mapping(const Value& owner);
  /// Writes a scalar, bytes or a tuple as the class that it was. Returns false, and writes nothing, if it cannot be
  /// one.
  bool write_as_origin(const Value& value);
  void numpy_string(const Value& value);
  void numpy_dtype(DType dtype);
  /// `layout` has the size, the alignment and the flags.
  void numpy_dtype(const std::string& code, std::string_view order, std::array<int64_t, 3> layout);

  Objects objects_;
  /// The nearest object around the value that is being written is written as data.
  bool is_in_stand_in_ = false;
  WriteItem write_item_;
  SharedValues shared_;
  Harmless is_harmless_;
  std::string out_;
  std::vector<std::string> replaced_;
  std::unordered_map<std::string, uint32_t> named_slots_;
  std::unordered_map<size_t, uint32_t> item_slots_;
  std::unordered_map<const Value*, uint32_t> value_slots_;
  uint32_t memo_size_ = 0;
  /// How many shared values are waiting for the parts that they are made from.
  size_t under_construction_ = 0;
  /// The containers around the value that is being written, each with its position in their `children`.
  std::vector<std::pair<const Value*, size_t>> path_;
};

}  // namespace tensorspan::pytorch
