#include "core/formats/pytorch/stand_in.h"

#include "core/value/origin.h"

namespace tensorspan::pytorch {

bool is_stand_in(const Value& dict) {
  using Kind = Value::Kind;
  if (!dict.is(Kind::Dict) || dict.children.size() != 2 * (2 + record::kFieldNames.size())) return false;
  std::vector<Value> kinds;
  for (size_t at = 0; at < dict.children.size() / 2; ++at) {
    const std::string_view key = at == 0 ? kStandInName : at == 1 ? kStandInUsesNew : record::kFieldNames[at - 2];
    const Value& field = dict.children[2 * at + 1];
    if (!dict.children[2 * at].is(Kind::Text) || dict.children[2 * at].text != key) return false;
    if ((field.identity != 0 || field.origin) && at != 2 + record::kState) return false;
    kinds.push_back(Value::of(field.kind));
  }
  return record::from_list(std::move(kinds)).has_value();
}

void restore_records(Value& value) {
  for (Value& child : value.children) restore_records(child);
  if (!is_stand_in(value)) return;
  std::vector<Value> fields;
  for (size_t at = 1; at < value.children.size(); at += 2) fields.push_back(std::move(value.children[at]));
  const uint32_t identity = value.identity;
  value = *record::from_list(std::move(fields));
  value.identity = identity;
  value.origin = origin::make(origin::kStandIn);
}

}  // namespace tensorspan::pytorch
