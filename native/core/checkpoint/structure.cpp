#include "core/checkpoint/structure.h"

#include <unordered_map>

#include "core/checkpoint/key_path.h"
#include "core/value/json.h"
#include "core/value/record.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

/// How a key appears in a tensor's name.
std::string spell(const Value& key) {
  if (is_text(key)) return key.text;
  if (key.is(Kind::Text) || key.is(Kind::Bytes)) return to_hex(key.text);
  if (key.is(Kind::Int)) return std::to_string(key.integer);
  if (key.is(Kind::Item)) return "tensor";
  if (key.kind < Kind::List) return to_json(key);
  if (key.is(Kind::Record)) {
    const Value& args = key.children[record::kArgs];
    return spell(Value::from_text(key.text)) + (args.is(Kind::Null) ? "" : spell(args));
  }
  std::string parts;
  for (const Value& part : key.children) parts.append(parts.empty() ? "" : ",").append(spell(part));
  return "(" + parts + ")";
}

class Namer {
 public:
  Namer(size_t count, bool keeps_empty) : is_named_(count), keeps_empty_(keeps_empty) {
    naming.names.resize(count);
    next_suffix_.reserve(count);
  }

  void visit(const Value& value) {
    if (value.is(Kind::Item)) return name(static_cast<size_t>(value.integer));
    const size_t step = value.is(Kind::Dict) ? 2 : 1;
    for (size_t at = 0; at < value.children.size(); at += step) {
      const Value& child = value.children[at + step - 1];
      if (child.kind < Kind::List) continue;
      path_.enter(step_to(value, at), [&] { visit(child); });
    }
  }

  Naming naming;

 private:
  void name(size_t position) {
    if (is_named_.at(position)) return;
    is_named_[position] = true;
    const std::string base = path_.text().empty() && !keeps_empty_ ? "0" : path_.text();
    std::string name = base;
    if (const auto [taken, is_new] = next_suffix_.try_emplace(base, 1); !is_new) {
      size_t& suffix = taken->second;
      do {
        name = base + "#" + std::to_string(suffix++);
      } while (!next_suffix_.try_emplace(name, 1).second);
    }
    naming.names[position] = std::move(name);
    naming.order.push_back(position);
  }

  KeyPath path_;
  std::vector<bool> is_named_;
  /// For each name that is taken, the lowest suffix that may be free.
  std::unordered_map<std::string, size_t> next_suffix_;
  bool keeps_empty_;
};

}  // namespace

std::string step_to(const Value& parent, size_t at) {
  if (parent.is(Kind::Record)) return std::string(record::kFieldNames[at]);
  return parent.is(Kind::Dict) ? spell(parent.children[at]) : std::to_string(at);
}

Naming name_items(const Value& root, size_t count) {
  Namer namer(count, is_flat(root));
  namer.visit(root);
  return std::move(namer.naming);
}

bool is_flat(const Value& root) {
  if (!root.is(Kind::Dict)) return false;
  for (size_t at = 0; at < root.children.size(); at += 2) {
    if (!is_text(root.children[at]) || !root.children[at + 1].is(Kind::Item)) return false;
  }
  return true;
}

}  // namespace tensorspan
