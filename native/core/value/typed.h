#pragma once

#include <cstring>

#include "core/value/value.h"

/// The types that a file gives the numbers in its metadata.
namespace tensorspan {

/// Calls `visit` with a zero of the C++ type, and returns false for a dtype that metadata cannot have.
template <typename Visit>
bool with_number_type(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::Int8:
      return visit(int8_t{}), true;
    case DType::Int16:
      return visit(int16_t{}), true;
    case DType::Int32:
      return visit(int32_t{}), true;
    case DType::Int64:
      return visit(int64_t{}), true;
    case DType::Bool:
    case DType::UInt8:
      return visit(uint8_t{}), true;
    case DType::UInt16:
      return visit(uint16_t{}), true;
    case DType::UInt32:
      return visit(uint32_t{}), true;
    case DType::UInt64:
      return visit(uint64_t{}), true;
    case DType::Float32:
      return visit(float{}), true;
    case DType::Float64:
      return visit(double{}), true;
    default:
      return false;
  }
}

/// `number` is in the range of `dtype`.
inline Value typed_uint(uint64_t number, DType dtype) {
  Value value = Value::from_uint(number);
  value.stored_as = dtype;
  return value;
}

/// Reads a number from little-endian bytes, which need not be aligned.
Value number_at(const char* bytes, DType dtype);

/// Gives a number or a boolean, or all those of a list, the type. Changes nothing and returns false unless each keeps
/// its value. An integer may become a float.
bool set_type(Value& value, DType dtype);

/// How both languages are told the types, and tell them: a dtype's name, null, or for a list of lists a list of these.
Value type_of(const Value& value);
/// Calls `set_type` wherever `type`, which is as `type_of` gives it, names a dtype.
void apply_type(Value& value, const Value& type);

// A vocabulary would take 80 bytes for each token as a list of values, so a reader may leave a list packed where it is
// a value of `Index::metadata`. Whatever takes values from there unpacks them. `integer` counts the elements.

/// `elements` are little-endian.
Value packed_numbers(DType dtype, std::string elements);
/// `elements` were made by `append_packed_text`.
Value packed_texts(size_t count, std::string elements);
inline bool is_packed_numbers(const Value& value) { return value.is(Value::Kind::Bytes) && value.stored_as; }
inline bool is_packed_texts(const Value& value) { return value.is(Value::Kind::Text) && value.stored_as; }
inline bool is_packed(const Value& value) { return is_packed_numbers(value) || is_packed_texts(value); }

inline void append_packed_text(std::string& elements, std::string_view text) {
  const auto length = static_cast<uint32_t>(text.size());
  elements.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
}

template <typename Visit>
void for_each_packed_text(const Value& packed, Visit&& visit) {
  const char* at = packed.text.data();
  for (int64_t left = packed.integer; left > 0; --left) {
    uint32_t length = 0;
    std::memcpy(&length, at, sizeof length);
    visit(std::string_view(at + sizeof length, length));
    at += sizeof length + length;
  }
}

/// Turns a packed list into a list of values. Any other value is returned as it is.
Value unpacked(Value value);
Value unpacked_metadata(Value metadata);

}  // namespace tensorspan
