#include "core/value/typed.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

namespace tensorspan {
namespace {

using Kind = Value::Kind;

bool is_float(DType dtype) { return dtype == DType::Float32 || dtype == DType::Float64; }

bool fits(const Value& value, DType dtype) {
  if (dtype == DType::Bool) return value.is(Kind::Bool);
  if (is_float(dtype)) {
    constexpr int64_t kExact = int64_t{1} << 53;
    if (!value.is(Kind::Float) && !(value.is(Kind::Int) && value.integer >= -kExact && value.integer <= kExact)) {
      return false;
    }
    const double real = value.is(Kind::Float) ? value.real : static_cast<double>(value.integer);
    return dtype == DType::Float64 || !std::isfinite(real) ||
           (std::abs(real) <= std::numeric_limits<float>::max() && static_cast<float>(real) == real);
  }
  if (!value.is(Kind::Int)) return dtype == DType::UInt64 && value.as_uint();
  bool is_in_range = false;
  with_number_type(dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) is_in_range = std::in_range<T>(value.integer);
  });
  return is_in_range;
}

}  // namespace

Value number_at(const char* bytes, DType dtype) {
  if (dtype == DType::Bool) return Value::from_bool(*bytes != 0);
  Value value;
  with_number_type(dtype, [&]<typename T>(T number) {
    std::memcpy(&number, bytes, sizeof number);
    if constexpr (std::is_floating_point_v<T>) {
      value = Value::from_float(number);
    } else if constexpr (std::is_signed_v<T>) {
      value = Value::from_int(number);
    } else {
      value = Value::from_uint(number);
    }
  });
  value.stored_as = dtype;
  return value;
}

bool set_type(Value& value, DType dtype) {
  const std::span<Value> numbers = value.is(Kind::List) ? std::span(value.children) : std::span(&value, 1);
  if (!with_number_type(dtype, [](auto) {})) return false;
  if (!std::ranges::all_of(numbers, [&](const Value& number) { return fits(number, dtype); })) return false;
  if (numbers.empty()) value.stored_as = dtype;
  if (dtype == DType::Bool) return true;
  for (Value& number : numbers) {
    if (is_float(dtype) && number.is(Kind::Int)) number = Value::from_float(static_cast<double>(number.integer));
    number.stored_as = dtype;
  }
  return true;
}

Value type_of(const Value& value) {
  if (!value.is(Kind::List) || value.children.empty()) {
    return value.stored_as && !is_packed_texts(value) ? Value::from_text(std::string(info(*value.stored_as).name))
                                                      : Value{};
  }
  if (!value.children[0].is(Kind::List)) return type_of(value.children[0]);
  Value types = Value::of(Kind::List);
  for (const Value& child : value.children) types.children.push_back(type_of(child));
  return types;
}

void apply_type(Value& value, const Value& type) {
  if (type.is(Kind::Text)) {
    const std::optional<DType> dtype = find_dtype(type.text);
    if (!dtype || set_type(value, *dtype) || !value.is(Kind::List)) return;
    for (Value& child : value.children) {
      if (child.is(Kind::List)) apply_type(child, type);
    }
  } else if (value.is(Kind::List) && value.children.size() == type.children.size()) {
    for (size_t at = 0; at < value.children.size(); ++at) apply_type(value.children[at], type.children[at]);
  }
}

Value packed_numbers(DType dtype, std::string elements) {
  Value packed = Value::from_bytes(std::move(elements));
  packed.stored_as = dtype;
  packed.integer = static_cast<int64_t>(packed.text.size() / info(dtype).item_size);
  return packed;
}

Value packed_texts(size_t count, std::string elements) {
  Value packed = Value::from_text(std::move(elements));
  // The type of the lengths.
  packed.stored_as = DType::UInt32;
  packed.integer = static_cast<int64_t>(count);
  return packed;
}

Value unpacked(Value value) {
  if (!is_packed(value)) return value;
  Value list = Value::of(Kind::List);
  list.children.reserve(static_cast<size_t>(value.integer));
  if (is_packed_texts(value)) {
    for_each_packed_text(value,
                         [&](std::string_view text) { list.children.push_back(Value::from_text(std::string(text))); });
    return list;
  }
  const size_t size = info(*value.stored_as).item_size;
  for (size_t at = 0; at < value.text.size(); at += size) {
    list.children.push_back(number_at(value.text.data() + at, *value.stored_as));
  }
  if (list.children.empty()) list.stored_as = value.stored_as;
  return list;
}

Value unpacked_metadata(Value metadata) {
  for (Value& value : metadata.children) value = unpacked(std::move(value));
  return metadata;
}

}  // namespace tensorspan
