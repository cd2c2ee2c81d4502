#include "core/formats/foreign/encodings.h"

#include <algorithm>
#include <optional>

namespace tensorspan::foreign {
namespace {

/// A field of a protobuf message, of one of the two wire types that the messages here start with.
struct ProtoField {
  uint64_t number = 0;
  bool is_integer = false;
  /// The integer, or else the length of the payload.
  uint64_t value = 0;
};

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return {};
}

/// Leaves `bytes` at the field's payload. Gives the number 0 for what is no such field.
ProtoField take_field(std::string_view& bytes) {
  const std::optional<uint64_t> tag = take_varint(bytes);
  const std::optional<uint64_t> value = take_varint(bytes);
  if (!tag || !value || (*tag % 8 != 0 && *tag % 8 != 2)) return {};
  return {*tag / 8, *tag % 8 == 0, *value};
}

bool has_payload(const ProtoField& field, std::initializer_list<uint64_t> numbers) {
  return !field.is_integer && std::ranges::count(numbers, field.number) > 0;
}

/// The big-endian number of `width` bytes that msgpack has after a type.
uint64_t take_length(std::string_view& bytes, size_t width) {
  uint64_t length = 0;
  for (const char byte : bytes.substr(0, width)) length = length << 8 | static_cast<uint8_t>(byte);
  bytes.remove_prefix(std::min(width, bytes.size()));
  return length;
}

}  // namespace

/// A `ModelProto` has its IR version, then a few texts and numbers, and then its graph.
bool is_onnx_model(const File& file, std::string_view start) {
  constexpr int kMostFields = 64;
  constexpr uint64_t kMostIrVersion = 64;
  constexpr uint64_t kTwoFieldHeads = 32;
  const ProtoField version = take_field(start);
  if (version.number != 1 || !version.is_integer || version.value > kMostIrVersion) return false;
  uint64_t offset = 2;
  for (int count = 0; count < kMostFields && offset < file.size(); ++count) {
    const std::string head = file.read(offset, std::min(kTwoFieldHeads, file.size() - offset), "its start");
    std::string_view rest = head;
    const ProtoField field = take_field(rest);
    if (has_payload(field, {7})) return has_payload(take_field(rest), {1, 2, 5, 10, 11, 12, 13, 14, 15, 16});
    const bool is_skipped = has_payload(field, {2, 3, 4, 6, 8, 14, 20, 25, 26}) && field.value < file.size();
    if (!is_skipped && !(field.number == 5 && field.is_integer)) return false;
    offset += head.size() - rest.size() + (is_skipped ? field.value : 0);
  }
  return false;
}

/// A `SavedModel` has the schema version 1 and then graphs, each of which starts with a message of its own.
bool is_saved_model(const File& file, std::string_view start) {
  if (!start.starts_with("\x08\x01")) return false;
  start.remove_prefix(2);
  const ProtoField graph = take_field(start);
  return has_payload(graph, {2}) && graph.value < file.size() && has_payload(take_field(start), {1});
}

/// A `GraphDef` starts with a node, which has a name and then an operation.
bool is_tensorflow_graph(std::string_view start) {
  const ProtoField node = take_field(start);
  const ProtoField name = take_field(start);
  if (!has_payload(node, {1}) || !has_payload(name, {1}) || name.value >= std::min<uint64_t>(node.value, start.size()))
    return false;
  start.remove_prefix(name.value);
  return has_payload(take_field(start), {2}) && !start.empty() && start[0] >= 'A' && start[0] <= 'Z';
}

/// Flax writes msgpack: a map, somewhere in which an array is the extension 1 or 3 around a triple.
bool is_flax_state(std::string_view start) {
  for (bool is_first = true; !start.empty(); is_first = false) {
    const uint64_t type = take_length(start, 1);
    const bool is_map = (type > 0x80 && type < 0x90) || type == 0xde || type == 0xdf;
    if ((is_first && !is_map) || type == 0xc1) return false;
    uint64_t skipped = 0;
    if (type >= 0xa0 && type <= 0xbf) {
      skipped = type - 0xa0;
    } else if (type >= 0xc4 && type <= 0xc6) {
      skipped = take_length(start, size_t{1} << (type - 0xc4));
    } else if (type >= 0xd9 && type <= 0xdb) {
      skipped = take_length(start, size_t{1} << (type - 0xd9));
    } else if (type == 0xca || type == 0xcb) {
      skipped = uint64_t{4} << (type - 0xca);
    } else if (type >= 0xcc && type <= 0xd3) {
      skipped = uint64_t{1} << type % 4;
    } else if (type >= 0xdc && type <= 0xdf) {
      skipped = uint64_t{2} << type % 2;
    } else if ((type >= 0xc7 && type <= 0xc9) || (type >= 0xd4 && type <= 0xd8)) {
      if (type <= 0xc9) take_length(start, size_t{1} << (type - 0xc7));
      return start.starts_with("\x01\x93") || start.starts_with("\x03\x93") || start.starts_with("\x02\x92");
    }
    start.remove_prefix(std::min<uint64_t>(skipped, start.size()));
  }
  return false;
}

}  // namespace tensorspan::foreign
