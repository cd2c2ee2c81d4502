#include "core/formats/pytorch/stand_in.h"

#include <algorithm>
#include <span>

#include "core/formats/pytorch/storage_classes.h"
#include "core/value/record.h"

namespace tensorspan::pytorch {
namespace {

using Kind = Value::Kind;
using Args = std::span<const Value>;

/// In the module `torch`, besides the names of the dtype table.
constexpr std::string_view kConstants[] = {"complex32",
                                           "float4_e2m1fn_x2",
                                           "qint8",
                                           "quint8",
                                           "qint32",
                                           "quint4x2",
                                           "quint2x4",
                                           "per_tensor_affine",
                                           "per_tensor_symmetric",
                                           "per_channel_affine",
                                           "per_channel_symmetric",
                                           "per_channel_affine_float_qparams",
                                           "Tensor"};
constexpr std::string_view kDevices[] = {"cpu", "cuda", "mps", "xpu", "xla", "hpu", "mtia", "meta"};
constexpr std::string_view kLayouts[] = {"torch.strided",    "torch.sparse_coo", "torch.sparse_csr",
                                         "torch.sparse_csc", "torch.sparse_bsr", "torch.sparse_bsc"};

bool is_one_of(std::span<const std::string_view> names, const Value& name) {
  return name.is(Kind::Text) && std::ranges::count(names, name.text) > 0;
}

bool is_only(Args args, Kind kind) { return args.size() == 1 && args[0].is(kind); }
bool is_int(const Value& value) { return value.is(Kind::Int); }
bool is_real(const Value& value) { return value.is(Kind::Float) || is_int(value); }

bool takes_device(Args args) {
  if (args.empty() || args.size() > 2 || !is_one_of(kDevices, args[0])) return false;
  return args.size() == 1 || args[1].as_uint().value_or(UINT64_MAX) <= INT8_MAX;
}

/// With the arguments that Python pickles it with. Others might make loading fail, or take all the memory.
struct Callable {
  std::string_view name;
  bool (*takes)(Args);
  bool is_hashable;
  bool has_entries = false;
};

constexpr Callable kCallables[] = {
    {"torch.device", takes_device, true},
    {"torch.Size",
     [](Args args) { return is_only(args, Kind::Tuple) && std::ranges::all_of(args[0].children, is_int); }, true},
    {"torch.serialization._get_layout", [](Args args) { return args.size() == 1 && is_one_of(kLayouts, args[0]); },
     true},
    {"builtins.complex", [](Args args) { return args.size() == 2 && std::ranges::all_of(args, is_real); }, true},
    {"builtins.bytearray", [](Args args) { return args.empty() || is_only(args, Kind::Bytes); }, false},
    {"collections.Counter", [](Args args) { return args.empty() || is_only(args, Kind::Dict); }, false, true},
    {"collections.OrderedDict", [](Args args) { return args.empty(); }, false, true},
};

const Callable* find_callable(std::string_view name) {
  const auto found = std::ranges::find(kCallables, name, &Callable::name);
  return found == std::end(kCallables) ? nullptr : found;
}

bool is_constant(std::string_view name) {
  constexpr std::string_view kModule = "torch.";
  if (!name.starts_with(kModule)) return false;
  name.remove_prefix(kModule.size());
  const std::optional<DType> dtype = find_dtype(name);
  return dtype ? has_dtype(*dtype) : std::ranges::count(kConstants, name) > 0;
}

/// The values of a dict that has exactly a stand-in's keys.
std::vector<Value> values_of(Value& dict) {
  std::vector<Value> values;
  for (size_t at = 1; at < dict.children.size(); at += 2) values.push_back(std::move(dict.children[at]));
  return values;
}

}  // namespace

bool is_harmless(const Value& record) {
  const auto has = [&](record::Field field) { return !record.children[field].is(Kind::Null); };
  if (record.integer != 0 || has(record::kKwargs) || has(record::kState) || has(record::kItems)) return false;
  const Callable* callable = find_callable(record.text);
  if (!has(record::kArgs)) return !has(record::kEntries) && (callable != nullptr || is_constant(record.text));
  return callable != nullptr && callable->takes(record.children[record::kArgs].children) &&
         (callable->has_entries || !has(record::kEntries));
}

bool is_hashable(const Value& record) {
  return record.children[record::kArgs].is(Kind::Null) || find_callable(record.text)->is_hashable;
}

bool is_stand_in(const Value& dict) {
  if (!dict.is(Kind::Dict) || dict.children.size() != 2 * (2 + record::kFieldNames.size())) return false;
  std::vector<Value> kinds;
  for (size_t at = 0; at < dict.children.size() / 2; ++at) {
    const std::string_view key = at == 0 ? kStandInName : at == 1 ? kStandInUsesNew : record::kFieldNames[at - 2];
    if (!dict.children[2 * at].is(Kind::Text) || dict.children[2 * at].text != key) return false;
    kinds.push_back(Value::of(dict.children[2 * at + 1].kind));
  }
  return record::from_list(std::move(kinds)).has_value();
}

void restore_records(Value& value) {
  for (Value& child : value.children) restore_records(child);
  if (is_stand_in(value)) value = *record::from_list(values_of(value));
}

}  // namespace tensorspan::pytorch
