#include <algorithm>
#include <utility>

#include "core/formats/pytorch/numpy_types.h"
#include "core/formats/pytorch/pickler.h"
#include "core/formats/pytorch/stand_in.h"
#include "core/memory/private.h"
#include "core/tensor/cast.h"
#include "core/value/origin.h"
#include "core/value/text.h"

namespace tensorspan::pytorch {
namespace {

using Kind = Value::Kind;

/// The arguments of a record that is a call of `name` with `count` of them and nothing more, or else none.
std::span<const Value> sole_args(const Value& record, std::string_view name, size_t count) {
  if (!record.is(Kind::Record) || record.text != name || record.integer != 0) return {};
  const std::vector<Value>& args = record.children[record::kArgs].children;
  const auto is_set = [](const Value& field) { return !field.is(Kind::Null); };
  if (args.size() != count || std::ranges::count_if(record.children, is_set) != 1) return {};
  return args;
}

// The reader makes the three records below of a container whose keys no dict here can have.

const Value* members_of_set(const Value& record) {
  const std::span<const Value> args = sole_args(record, "builtins.set", 1);
  return !args.empty() && args[0].is(Kind::List) ? &args[0] : nullptr;
}

const Value* pairs_of_dict(const Value& record) {
  const std::span<const Value> args = sole_args(record, "builtins.dict", 1);
  const auto is_pair = [](const Value& pair) { return pair.is(Kind::Tuple) && pair.children.size() == 2; };
  return !args.empty() && args[0].is(Kind::List) && std::ranges::all_of(args[0].children, is_pair) ? &args[0] : nullptr;
}

/// The object itself, and any entries that it has besides its own.
std::pair<const Value&, const Value*> without_entries(const Value& record) {
  const std::span<const Value> args = sole_args(record, "tensorspan.with_entries", 2);
  const Value* pairs = !args.empty() && args[0].is(Kind::Record) ? pairs_of_dict(args[1]) : nullptr;
  return {pairs ? args[0] : record, pairs};
}

/// The name for messages. That of a call of something nameless, or of an old way to make an object, says little.
std::string_view class_of(const Value& record) {
  const std::vector<Value>& args = record.children[record::kArgs].children;
  const bool is_indirect = record.text == "operator.call" || record.text == "builtins.getattr" ||
                           record.text == "copyreg._reconstructor" || record.text == "tensorspan.with_entries";
  return is_indirect && !args.empty() && args[0].is(Kind::Record) ? class_of(args[0]) : record.text;
}

std::string numpy_function(const Value& value, std::string_view name) {
  return std::string(origin::state_of(value).integer != 0 ? kNumPy1Core : kNumPy2Core).append(name);
}

template <typename Number>
std::string cast_bytes(Number number, DType from, DType to) {
  const Tensor scalar(allocate_private(sizeof number), from, {}, {}, 0);
  std::ranges::copy(std::as_bytes(std::span(&number, 1)), scalar.data());
  alignas(double) std::byte cast[2 * sizeof(double)];
  cast_into(scalar, to, cast);
  return {reinterpret_cast<const char*>(cast), info(to).item_size};
}

/// The bytes of `value` as a NumPy scalar, or nothing if it is no such number.
std::optional<std::string> scalar_bytes(const Value& value, DType dtype) {
  const std::string_view code = numpy_code_of(dtype);
  const size_t size = info(dtype).item_size;
  if (code == "b1" && value.is(Kind::Bool)) return std::string(1, static_cast<char>(value.integer));
  if (code.starts_with('f') && value.is(Kind::Float)) return cast_bytes(value.real, DType::Float64, dtype);
  if (const std::span<const Value> parts = sole_args(value, "builtins.complex", 2); code.starts_with('c')) {
    if (parts.empty() || !parts[0].is(Kind::Float) || !parts[1].is(Kind::Float)) return {};
    return cast_bytes(std::array{parts[0].real, parts[1].real}, DType::Complex128, dtype);
  }
  const size_t spare = 64 - 8 * size;
  std::optional<uint64_t> bits = value.as_uint();
  if (code.starts_with('i') && value.is(Kind::Int) && value.integer << spare >> spare == value.integer) {
    bits = static_cast<uint64_t>(value.integer);
  } else if (!code.starts_with('u') || !bits || *bits << spare >> spare != *bits) {
    return {};
  }
  return std::string(reinterpret_cast<const char*>(&*bits), size);
}

}  // namespace

bool Pickler::keeps(std::string_view name) {
  if (objects_ == Objects::Refuse) {
    refuse("needs " + quote(name) +
           ", which is not known to be harmless. Choose with the option objects: \"keep\" writes it as it is, so that "
           "loading the file runs its code, and \"data\" writes plain data in its place.");
  }
  if (objects_ == Objects::Data) replaced_.emplace_back(name);
  return objects_ == Objects::Keep;
}

bool Pickler::is_stand_in_for(const Value& record) {
  if (objects_ == Objects::Keep) return false;
  if (origin::name_of(record) == origin::kStandIn) return true;
  // Configs note their fields' types, which `weights_only` would refuse.
  if (is_in_stand_in_ && record.text.starts_with("builtins.") && record.children[record::kArgs].is(Kind::Null))
    return true;
  const auto [inner, more_entries] = without_entries(record);
  const bool takes_entries = inner.text == origin::kOrderedDict && !inner.children[record::kArgs].is(Kind::Null);
  if (pairs_of_dict(record) || ((!more_entries || takes_entries) && is_harmless_(inner))) return false;
  return !keeps(class_of(record));
}

void Pickler::object(const Value& record) {
  if (is_stand_in_for(record)) return stand_in(record);
  if (const Value* pairs = pairs_of_dict(record)) return mapping(record, *pairs);
  if (const Value* members = members_of_set(record)) return set(record, *members);
  const auto [inner, more_entries] = without_entries(record);
  const bool was_in_stand_in = std::exchange(is_in_stand_in_, false);
  build(record, inner, more_entries);
  is_in_stand_in_ = was_in_stand_in;
}

void Pickler::start_stand_in(const std::string& name, bool uses_new) {
  out_ += '(';
  text(kStandInName);
  value(Value::from_text(name));
  text(kStandInUsesNew);
  boolean(uses_new);
}

void Pickler::stand_in(const Value& record) {
  out_ += '}';
  remember(record);
  start_stand_in(record.text, record.integer != 0);
  const bool was_in_stand_in = std::exchange(is_in_stand_in_, true);
  for (size_t at = 0; at < record.children.size(); ++at) {
    text(record::kFieldNames[at]);
    child(record, at);
  }
  is_in_stand_in_ = was_in_stand_in;
  out_ += 'u';
}

void Pickler::callable(const Value& record) {
  const std::string_view name = record.text;
  const bool is_nested = objects_ == Objects::Keep && origin::name_of(record) == origin::kNestedClass;
  const size_t dot = is_nested ? origin::argument_of(record).text.size() : name.rfind('.');
  if (dot == 0 || dot >= name.size() - 1 || name[dot] != '.' || name.find('\n') != name.npos ||
      name == "tensorspan.cycle") {
    refuse("is a " + quote(name) + ", which names nothing that Python could import.");
  }
  // Protocol 2 finds only the names at the top of a module.
  size_t end = std::min(name.find('.', dot + 1), name.size());
  for (auto depth = std::ranges::count(name.substr(end), '.'); depth > 0; --depth) global("builtins.getattr");
  global(name.substr(0, end));
  while (end < name.size()) {
    const size_t start = end + 1;
    end = std::min(name.find('.', start), name.size());
    text(name.substr(start, end - start));
    out_ += "\x86R";
  }
}

void Pickler::build(const Value& owner, const Value& record, const Value* more_entries) {
  const auto has = [&](record::Field field) { return !record.children[field].is(Kind::Null); };
  const auto within = [&](record::Field field, auto&& write) {
    if (!has(field)) return;
    path_.emplace_back(&record, field);
    write(record.children[field]);
    path_.pop_back();
  };
  if (has(record::kKwargs) && record.integer == 0)
    refuse("is a call with keywords, which a pickle has only for __new__.");
  const bool is_new = construct(owner, [&] {
    if (!has(record::kArgs)) return callable(record);
    within(record::kArgs, [&](const Value& args) {
      if (!sole_args(record, "tensorspan.persistent_id", 1).empty()) {
        child(args, 0);
        out_ += 'Q';
        return;
      }
      const bool is_nameless = record.text == "operator.call" && !args.children.empty();
      is_nameless ? child(args, 0) : callable(record);
      tuple([&] { children(args, is_nameless); });
      if (!has(record::kKwargs)) out_ += record.integer != 0 ? '\x81' : 'R';
    });
    within(record::kKwargs, [&](const Value& kwargs) {
      value(kwargs);
      out_ += '\x92';
    });
  });
  if (!is_new) return;
  within(record::kItems, [&](const Value& items) { append_all(items); });
  within(record::kEntries, [&](const Value& entries) { set_all(entries); });
  if (more_entries) set_all(*more_entries);
  if (!has(record::kState)) return;
  child(record, record::kState);
  out_ += 'b';
}

void Pickler::item(const Value& item) {
  ItemForm form;
  const std::string_view name = origin::name_of(item);
  if (name == origin::kStorage) form.type = ItemForm::kStorage;
  if (name == origin::kNumPyArray) form.type = ItemForm::kArray;
  if (name == origin::kParameter) form.type = ItemForm::kParameter;
  if (name == origin::kParameter || name == origin::kTensor) {
    form.requires_grad = origin::argument_of(item).integer != 0;
    const Value& subclass = origin::state_of(item);
    if (subclass.is(Kind::Record) && keeps(subclass.text)) form.type = ItemForm::kSubclass;
  }
  const size_t key = static_cast<size_t>(item.integer) << 4 | size_t{form.type} << 1 | form.requires_grad;
  if (const auto found = item_slots_.find(key); found != item_slots_.end()) return get(found->second);
  write_item_(*this, item, form);
  item_slots_.emplace(key, put());
}

bool Pickler::is_stand_in_mapping(const Value& owner) const {
  return is_in_stand_in_ && owner.identity == 0 && origin::name_of(owner) == origin::kDefaultDict;
}

void Pickler::start_mapping(const Value& owner) {
  if (is_stand_in_mapping(owner)) {
    out_ += '}';
    start_stand_in(std::string(origin::kDefaultDict), false);
    text(record::kFieldNames[record::kArgs]);
    tuple([&] { value(origin::argument_of(owner)); });
    for (const record::Field field : {record::kKwargs, record::kState, record::kItems}) {
      text(record::kFieldNames[field]);
      out_ += 'N';
    }
    text(record::kFieldNames[record::kEntries]);
    out_ += '}';
    return;
  }
  const std::string_view name = origin::name_of(owner);
  if (name == origin::kOrderedDict || name == origin::kCounter) return call(name, [] {});
  if (name == origin::kDefaultDict) {
    const Value& factory = origin::argument_of(owner);
    if (factory.is(Kind::Null) ||
        (factory.is(Kind::Record) && (is_harmless_(*owner.origin) || keeps(class_of(factory))))) {
      const bool was_in_stand_in = std::exchange(is_in_stand_in_, false);
      call(name, [&] { value(factory); });
      is_in_stand_in_ = was_in_stand_in;
      return;
    }
  }
  out_ += '}';
}

void Pickler::finish_mapping(const Value& owner) {
  if (is_stand_in_mapping(owner)) out_ += 'u';
  if (origin::name_of(owner) != origin::kOrderedDict || origin::state_of(owner).is(Kind::Null)) return;
  if (!is_harmless_.has_plain_attributes(origin::state_of(owner)) && !keeps(origin::kOrderedDict)) return;
  child(*owner.origin, record::kState);
  out_ += 'b';
}

bool Pickler::write_as_origin(const Value& value) {
  const std::string_view name = origin::name_of(value);
  if (name == origin::kSubclass) keeps(origin::argument_of(value).text);
  const auto is_dim = [](const Value& dim) { return dim.is(Kind::Int); };
  if ((name == origin::kSize && value.is(Kind::Tuple) && std::ranges::all_of(value.children, is_dim)) ||
      (name == origin::kByteArray && value.is(Kind::Bytes))) {
    call(name, [&] { value.is(Kind::Bytes) ? bytes(value.text) : tuple([&] { children(value); }); });
    remember(value);
    return true;
  }
  if (name == "builtins.str" && value.is(Kind::Bytes)) {
    text(value.text);
    return true;
  }
  if (!name.starts_with(origin::kNumPyPrefix)) return false;
  if ((name == "numpy.str_" && is_text(value)) || (name == "numpy.bytes_" && value.is(Kind::Bytes))) {
    numpy_string(value);
    return true;
  }
  const std::optional<DType> dtype = find_dtype(name.substr(origin::kNumPyPrefix.size()));
  const std::optional<std::string> data = dtype ? scalar_bytes(value, *dtype) : std::nullopt;
  if (!data) return false;
  call(numpy_function(value, "multiarray.scalar"), [&] {
    numpy_dtype(*dtype);
    bytes(*data);
  });
  return true;
}

void Pickler::numpy_string(const Value& value) {
  const bool is_unicode = value.is(Kind::Text);
  const std::u32string points = is_unicode ? to_utf32(value.text) : U"";
  const std::string_view data =
      is_unicode ? std::string_view(reinterpret_cast<const char*>(points.data()), points.size() * sizeof(char32_t))
                 : std::string_view(value.text);
  call(numpy_function(value, "multiarray.scalar"), [&] {
    constexpr int64_t kNeedsInit = 8;
    is_unicode ? numpy_dtype("U" + std::to_string(points.size()), "<", {std::ssize(data), sizeof(char32_t), kNeedsInit})
               : numpy_dtype("S" + std::to_string(data.size()), "|", {std::ssize(data), 1, 0});
    bytes(data);
  });
}

void Pickler::numpy_dtype(DType dtype) {
  // The code of a number tells its size and alignment.
  numpy_dtype(std::string(numpy_code_of(dtype)), info(dtype).item_size == 1 ? "|" : "<", {-1, -1, 0});
}

void Pickler::numpy_dtype(const std::string& code, std::string_view order, std::array<int64_t, 3> layout) {
  once(code, [&] {
    call("numpy.dtype", [&] {
      text(code);
      boolean(false);
      boolean(true);
    });
    tuple([&] {
      integer(3);
      text(order);
      // It has no subarray, names or fields.
      out_ += "NNN";
      for (const int64_t field : layout) integer(field);
    });
    out_ += 'b';
  });
}

void Pickler::numpy_array(const Value& item, DType dtype, std::span<const int64_t> shape, std::string_view elements) {
  call(numpy_function(item, "multiarray._reconstruct"), [&] {
    global("numpy.ndarray");
    tuple([&] { integer(0); });
    bytes("b");
  });
  tuple([&] {
    integer(1);
    dims(shape);
    numpy_dtype(dtype);
    // Whether it is in Fortran's order.
    boolean(false);
    bytes(elements);
  });
  out_ += 'b';
}

}  // namespace tensorspan::pytorch
