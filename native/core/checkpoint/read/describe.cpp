#include "core/checkpoint/read/read.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

Value text_or_null(std::string text) { return text.empty() ? Value{} : Value::from_text(std::move(text)); }

Value list_of(const Dims& dims) {
  Value list = Value::of(Kind::List);
  for (const int64_t dim : dims) list.children.push_back(Value::from_int(dim));
  return list;
}

Value checksum_text(const StoredPart& part) {
  if (!part.checksum) return text_or_null(part.unknown_checksum);
  return Value::from_text(std::string(name_of(part.checksum.algorithm)) + ":" + part.checksum.hex());
}

Value describe_part(const StoredPart& part) {
  Value dict = Value::of(Kind::Dict);
  dict.append("role", Value::from_text(part.role));
  dict.append("dtype", Value::from_text(part.type.empty() ? std::string(info(part.dtype).name) : part.type));
  dict.append("shape", part.has_unknown_length ? Value{} : list_of(part.shape));
  dict.append("encoding", Value::from_text(part.encoding));
  dict.append("offset", Value::from_uint(part.offset));
  dict.append("stored_size", Value::from_uint(part.stored_size));
  dict.append("checksum", checksum_text(part));
  return dict;
}

}  // namespace

Value describe_entry(const Index& index, size_t position) {
  const Entry& entry = index.entries.at(position);
  static const StoredPart kNone;
  const StoredPart& first = entry.parts.empty() ? kNone : entry.parts[0];
  Value parts = Value::of(Kind::List);
  uint64_t stored_size = 0;
  for (const StoredPart& part : entry.parts) {
    parts.children.push_back(describe_part(part));
    stored_size += part.stored_size;
  }

  Value dict = Value::of(Kind::Dict);
  dict.append("name", Value::from_text(entry.name));
  dict.append("shape", list_of(entry.shape));
  dict.append("dtype", text_or_null(entry.dtype));
  dict.append("layout", Value::from_text(entry.layout));
  dict.append("encoding", Value::from_text(first.encoding));
  dict.append("offset", Value::from_uint(first.offset));
  dict.append("stored_size", Value::from_uint(stored_size));
  dict.append("checksum", checksum_text(first));
  dict.append("device", Value::from_text(entry.device.empty() ? "cpu" : entry.device));
  dict.append("file", first.file ? Value::from_text(first.file->path()) : Value{});
  dict.append("attributes", entry.attributes.is(Kind::Dict) ? entry.attributes : Value::of(Kind::Dict));
  dict.append("alias_of", entry.alias_of ? Value::from_text(index.entries[*entry.alias_of].name) : Value{});
  dict.append("parts", std::move(parts));
  return dict;
}

Value structure_of(const Index& index) {
  if (index.structure) return *index.structure;
  Value dict = Value::of(Kind::Dict);
  dict.children.reserve(2 * index.entries.size());
  for (size_t position = 0; position < index.entries.size(); ++position) {
    const Entry& entry = index.entries[position];
    dict.append(entry.name, Value::from_item(entry.alias_of.value_or(position)));
  }
  return dict;
}

}  // namespace tensorspan
