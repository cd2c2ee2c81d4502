#include "core/checkpoint/origin_table.h"

#include <unordered_map>

#include "core/checkpoint/nesting.h"
#include "core/value/origin.h"
#include "core/value/wire.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

constexpr size_t kOriginFields = 3;
/// Each value sends its origin to a language, so a small table could ask for any amount of memory.
constexpr uint64_t kMaxOriginBytes = uint64_t{256} << 20;

template <typename SomeValue>
void list_depth_first(SomeValue& value, std::vector<SomeValue*>& values) {
  values.push_back(&value);
  for (auto& child : value.children) list_depth_first(child, values);
}

Value origin_table_of(const Value& root) {
  std::vector<const Value*> values;
  list_depth_first(root, values);
  Value table = Value::of(Kind::List);
  std::unordered_map<std::string, size_t> rows;
  for (size_t number = 0; number < values.size(); ++number) {
    const Value* origin = values[number]->origin.get();
    if (origin == nullptr || origin->integer != 0) continue;
    const auto [row, is_new] = rows.try_emplace(to_wire(*origin), table.children.size());
    if (is_new) table.children.insert(table.children.end(), {*origin, Value::of(Kind::List), origin_table_of(*origin)});
    table.children[row->second + 1].children.push_back(Value::from_uint(number));
  }
  return table;
}

void apply_origins(Value& table, Value& root, uint64_t& bytes) {
  if (!table.is(Kind::List) || table.children.size() % kOriginFields != 0)
    fail(Code::Format, "it is no table of classes.");
  std::vector<Value*> values;
  list_depth_first(root, values);
  for (size_t at = 0; at < table.children.size(); at += kOriginFields) {
    Value& origin = table.children[at];
    const std::vector<Value>& numbers = table.children[at + 1].children;
    if (!origin.is(Kind::Record) || !origin::is_self_contained(origin))
      fail(Code::Format, "it has ", describe(origin.kind), " as a class.");
    apply_origins(table.children[at + 2], origin, bytes);
    if ((bytes += to_wire(origin).size() * numbers.size()) > kMaxOriginBytes)
      fail(Code::Format, "its classes take over ", kMaxOriginBytes, " bytes.");
    const auto shared = std::make_shared<const Value>(std::move(origin));
    for (const Value& number : numbers) {
      const uint64_t position = number.as_uint().value_or(UINT64_MAX);
      if (position >= values.size() || values[position]->is(Kind::Reference))
        fail(Code::Format, "it gives a class to a value that the nesting lacks.");
      values[position]->origin = shared;
    }
  }
  // A record's other fields are of Python's own types.
  for (Value* value : values) {
    for (size_t at = 0; value->is(Kind::Record) && at < value->children.size(); ++at) {
      if (at != record::kState) value->children[at].origin.reset();
    }
  }
}

}  // namespace

std::string to_origin_table(const Value& root) {
  if (!origin::is_in(root)) return {};
  const Value table = origin_table_of(root);
  return table.children.empty() ? std::string() : to_nesting_json(table, {});
}

void apply_origin_table(std::string_view json, Value& root) {
  Value table = from_nesting_json(json, {});
  uint64_t bytes = 0;
  apply_origins(table, root, bytes);
}

}  // namespace tensorspan
