#include "core/formats/pytorch/harmless.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <span>

#include "core/formats/pytorch/numpy_types.h"
#include "core/formats/pytorch/storage_classes.h"
#include "core/value/origin.h"

namespace tensorspan::pytorch {
namespace {

using Kind = Value::Kind;
using Args = std::span<const Value>;

/// Whether `word` is in `words`, each of which has a space on both sides.
bool is_among(std::string_view words, std::string_view word) {
  return !word.empty() && word.find(' ') == word.npos && words.find(" " + std::string(word) + " ") != words.npos;
}

bool is_text_among(std::string_view words, const Value& word) {
  return word.is(Kind::Text) && is_among(words, word.text);
}

/// In the module `torch`, besides the names of the dtype table.
constexpr std::string_view kTorchConstants =
    " float4_e2m1fn_x2 qint8 quint8 qint32 quint4x2 quint2x4 bits8 bits16 bits1x8 bits2x4 bits4x2 int1 int2 int3 int4"
    " int5 int6 int7 uint1 uint2 uint3 uint4 uint5 uint6 uint7 per_tensor_affine per_tensor_symmetric"
    " per_channel_affine per_channel_symmetric per_channel_affine_float_qparams Tensor nn.parameter.Parameter ";
constexpr std::string_view kBuiltinConstants = " bool bytes dict float int list object str tuple Ellipsis ";
constexpr std::string_view kNumPyConstants = " bool_ bytes_ str_ datetime64 timedelta64 longdouble longlong ndarray ";
constexpr std::string_view kDevices = " cpu cuda mps xpu xla hpu mtia meta ";
constexpr std::string_view kLayouts =
    " torch.strided torch.sparse_coo torch.sparse_csr torch.sparse_csc torch.sparse_bsr torch.sparse_bsc ";
constexpr std::string_view kPaths = " PosixPath WindowsPath PurePosixPath PureWindowsPath ";
/// The functions of `torch._utils` that make a tensor from nothing but data.
constexpr std::string_view kRebuilders =
    " _rebuild_tensor _rebuild_tensor_v2 _rebuild_tensor_v3 _rebuild_qtensor _rebuild_sparse_tensor _rebuild_parameter"
    " _rebuild_meta_tensor_no_storage _rebuild_device_tensor_from_numpy _rebuild_device_tensor_from_cpu_tensor ";
/// PyTorch sets a tensor's attributes with `setattr`, which for these would fail or change the tensor.
constexpr std::string_view kProperties =
    " H T _backward_hooks _base _cdata _grad _grad_fn _has_grad_dtype_override _has_symbolic_sizes_strides"
    " _post_accumulate_grad_hooks _python_dispatch _version data device dtype grad grad_dtype grad_fn imag is_cpu"
    " is_cuda is_ipu is_leaf is_maia is_meta is_mkldnn is_mps is_mtia is_nested is_quantized is_sparse is_sparse_csr"
    " is_vulkan is_xla is_xpu itemsize layout mH mT name names nbytes ndim output_nr real requires_grad retains_grad"
    " shape volatile ";

/// What follows `prefix` in `name`, or empty.
std::string_view after(std::string_view prefix, std::string_view name) {
  return name.starts_with(prefix) ? name.substr(prefix.size()) : "";
}

/// A record that is being judged.
struct Case {
  Harmless& is_harmless;
  Args args;
  const Value& state;

  /// Whether `value` is a harmless call of `name`.
  bool is_a(std::string_view name, const Value& value) const {
    const Value& record = is_harmless.resolve(value);
    return record.text == name && is_harmless(record) && !record.children[record::kArgs].is(Kind::Null);
  }
};

bool is_only(Args args, Kind kind) { return args.size() == 1 && args[0].is(kind); }
bool is_none(const Value& value) { return value.is(Kind::Null); }
bool is_int(const Value& value) { return value.is(Kind::Int); }
bool is_any_int(const Value& value) { return is_int(value) || value.is(Kind::BigInt); }
bool is_real(const Value& value) { return value.is(Kind::Float) || is_int(value); }
bool is_count(const Value& value) { return is_int(value) && value.integer >= 0; }
bool is_shape(const Value& value) { return value.is(Kind::Tuple) && std::ranges::all_of(value.children, is_count); }
/// Python 2 has one type for both.
bool is_string(const Value& value) { return value.is(Kind::Bytes) || value.is(Kind::Text); }
bool is_global(const Value& value, std::string_view name) {
  return value.is(Kind::Record) && value.text == name && !value.origin && std::ranges::all_of(value.children, is_none);
}

bool takes_nothing(const Case& call) { return call.args.empty(); }
bool takes_list(const Case& call) { return call.args.empty() || is_only(call.args, Kind::List); }

bool takes_device(const Case& call) {
  const Args args = call.args;
  if (args.empty() || args.size() > 2 || !is_text_among(kDevices, args[0])) return false;
  return args.size() == 1 || args[1].as_uint().value_or(UINT64_MAX) <= INT8_MAX;
}

bool takes_deque(const Case& call) {
  const Args args = call.args;
  if (args.empty()) return true;
  return args.size() <= 2 && (args[0].is(Kind::Tuple) || args[0].is(Kind::List)) &&
         (args.size() == 1 || is_none(args[1]) || is_count(args[1]));
}

/// A `defaultdict` calls its factory with no arguments, which gives an empty value or an error for any harmless class.
bool takes_factory(const Case& call) {
  if (call.args.empty() || is_only(call.args, Kind::Null)) return true;
  return is_only(call.args, Kind::Record) && is_global(call.args[0], call.args[0].text) &&
         call.is_harmless(call.args[0]);
}

/// A date or a time is packed into `size` bytes, which a zone may follow.
template <size_t size>
bool takes_clock(const Case& call) {
  const Args args = call.args;
  if (args.empty() || args.size() > 2 || !is_string(args[0]) || args[0].text.size() != size) return false;
  return args.size() == 1 || call.is_a("datetime.timezone", args[1]) || call.is_a("operator.call", args[1]);
}

bool takes_offset(const Case& call) {
  const Args args = call.args;
  return !args.empty() && call.is_a("datetime.timedelta", args[0]) &&
         (args.size() == 1 || is_only(args.subspan(1), Kind::Text));
}

/// A `ZoneInfo` is pickled as a call of its method `_unpickle`, with the zone's key.
bool takes_zone_method(const Case& call) {
  return call.args.size() == 2 && is_global(call.args[0], "zoneinfo.ZoneInfo") &&
         is_text_among(" _unpickle ", call.args[1]);
}

bool takes_zone(const Case& call) {
  const Args args = call.args;
  if (args.size() != 3 || !args[1].is(Kind::Text) || !(is_int(args[2]) || args[2].is(Kind::Bool))) return false;
  const auto is_in_key = [](unsigned char letter) {
    return std::isalnum(letter) || std::string_view("/_+-").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  return call.is_a("builtins.getattr", args[0]) && !args[1].text.starts_with('/') &&
         std::ranges::all_of(args[1].text, is_in_key);
}

bool takes_fraction(const Case& call) {
  // An exponent could ask for any number of digits.
  if (is_only(call.args, Kind::Text)) return call.args[0].text.find_first_not_of("-/0123456789") == std::string::npos;
  return call.args.size() == 2 && std::ranges::all_of(call.args, is_any_int);
}

bool takes_uuid(const Case& call) {
  const Value* number = call.state.find("int");
  const Value* safety = call.state.find("is_safe");
  return call.args.empty() && number && is_any_int(*number) && call.state.children.size() == (safety ? 4U : 2U) &&
         (!safety || is_int(*safety));
}

// NumPy believes the sizes, offsets and flags in a dtype's state. False ones make it take a file's bytes for pointers.

/// The letter and the bytes of an element of a dtype, from a code such as "U12".
std::pair<char, int64_t> parse_type_code(const Value& code) {
  int32_t count = -1;
  if (!code.is(Kind::Text) || code.text.size() < 2) return {};
  const char* end = code.text.data() + code.text.size();
  if (std::from_chars(code.text.data() + 1, end, count).ptr != end || count < 0) return {};
  return {code.text[0], int64_t{count} * (code.text[0] == 'U' ? 4 : 1)};
}

/// The same for a harmless dtype, and no letter for anything else.
std::pair<char, int64_t> numpy_type(const Case& call, const Value& dtype) {
  if (!call.is_a("numpy.dtype", dtype)) return {};
  return parse_type_code(call.is_harmless.resolve(dtype).children[record::kArgs].children[0]);
}

bool are_fields(const Case& call, const Value& names, const Value& fields, int64_t size) {
  if (!names.is(Kind::Tuple) || !fields.is(Kind::Dict) || fields.children.size() != 2 * names.children.size())
    return false;
  for (size_t at = 0; at < names.children.size(); ++at) {
    const Value& name = names.children[at];
    const Value& key = fields.children[2 * at];
    const Value& field = fields.children[2 * at + 1];
    if (!is_text(name) || !is_text(key) || name.text != key.text) return false;
    if (!field.is(Kind::Tuple) || field.children.size() != 2 || !is_count(field.children[1])) return false;
    const auto [letter, width] = numpy_type(call, field.children[0]);
    if (letter == 0 || letter == 'O' || field.children[1].integer > size - width) return false;
  }
  return fields.identity == 0;
}

bool is_time_unit(const Value& extra) {
  if (!extra.is(Kind::Tuple) || extra.children.size() != 2 || !extra.children[0].children.empty()) return false;
  const Value& unit = extra.children[1];
  return (is_none(extra.children[0]) || extra.children[0].is(Kind::Dict)) && unit.is(Kind::Tuple) &&
         unit.children.size() == 4 && is_string(unit.children[0]) &&
         std::ranges::all_of(Args(unit.children).subspan(1),
                             [](const Value& each) { return is_int(each) && each.integer > 0; });
}

bool takes_dtype(const Case& call) {
  enum : size_t { kVersion, kOrder, kSubarray, kNames, kFields, kSize, kAlignment, kFlags, kExtra };
  constexpr int64_t kObjectFlags = 63, kNeedsInit = 8, kNeedsPython = 16, kIsAligned = 128;
  const auto is_flag = [](const Value& value) { return is_int(value) || value.is(Kind::Bool); };
  const Args state = call.state.children;
  // Without its last argument, the call gives NumPy's one instance of the type, which the state would then change.
  if (call.args.size() != 3 || !is_flag(call.args[1]) || !is_flag(call.args[2]) || call.args[2].integer != 1)
    return false;
  const auto [letter, size] = parse_type_code(call.args[0]);
  const bool is_time = letter == 'M' || letter == 'm';
  if (!call.state.is(Kind::Tuple) || state.size() != (is_time ? kExtra + 1 : kExtra)) return false;
  if (!std::ranges::all_of(state.subspan(kSize, 3), is_int) || !is_int(state[kVersion])) return false;
  if (state[kVersion].integer != (is_time ? 4 : 3) || !is_text_among(" < > | ", state[kOrder]) ||
      !is_none(state[kSubarray]))
    return false;
  const int64_t flags = state[kFlags].integer;
  if (letter == 'V' && !is_none(state[kNames])) {
    return state[kSize].integer == size && is_among(" 1 2 4 8 16 ", std::to_string(state[kAlignment].integer)) &&
           (flags & ~(kNeedsInit | kNeedsPython | kIsAligned)) == 0 &&
           are_fields(call, state[kNames], state[kFields], size);
  }
  if (!is_none(state[kNames]) || !is_none(state[kFields])) return false;
  if (letter == 'S' || letter == 'U' || letter == 'V') {
    return state[kSize].integer == size && state[kAlignment].integer == (letter == 'U' ? 4 : 1) &&
           (flags & ~kNeedsInit) == 0;
  }
  return is_text_among(" b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 f16 c8 c16 c32 M8 m8 O4 O8 ", call.args[0]) &&
         state[kSize].integer == -1 && state[kAlignment].integer == -1 && flags == (letter == 'O' ? kObjectFlags : 0) &&
         (!is_time || is_time_unit(state[kExtra]));
}

/// Whether `data` is exactly the elements of such an array.
bool are_elements(const Case& call, const Value& dtype, Args shape, const Value& data) {
  const auto [letter, size] = numpy_type(call, dtype);
  double count = 1;
  for (const Value& dim : shape) count *= static_cast<double>(dim.integer);
  if (letter == 'O')
    return data.is(Kind::List) && data.identity == 0 && count == static_cast<double>(data.children.size());
  return letter != 0 && is_string(data) && count * static_cast<double>(size) == static_cast<double>(data.text.size());
}

bool takes_scalar(const Case& call) {
  return call.args.size() == 2 && is_string(call.args[1]) && are_elements(call, call.args[0], {}, call.args[1]);
}

bool takes_array(const Case& call) {
  const Args args = call.args;
  const Args state = call.state.children;
  if (args.size() != 3 || !is_global(args[0], "numpy.ndarray") || !is_string(args[2]) || args[2].text != "b")
    return false;
  if (!is_shape(args[1]) || args[1].children.size() != 1 || args[1].children[0].integer != 0) return false;
  return call.state.is(Kind::Tuple) && state.size() == 5 && is_int(state[0]) && is_shape(state[1]) &&
         state[3].is(Kind::Bool) && are_elements(call, state[2], state[1].children, state[4]);
}

bool takes_buffer(const Case& call) {
  const Args args = call.args;
  return args.size() == 4 && args[0].is(Kind::Bytes) && is_shape(args[2]) && is_text_among(" C F ", args[3]) &&
         are_elements(call, args[1], args[2].children, args[0]);
}

/// Whether a tensor may be made from `value`. A dict of anything but flags could be hooks, which PyTorch would call.
bool is_tensor_part(const Case& call, const Value& value) {
  if (value.kind >= Kind::Record)
    return call.is_harmless(value) && call.is_harmless.resolve(value).text.starts_with("torch.");
  const auto is_allowed = [&](const Value& child) {
    return value.is(Kind::Dict) ? child.kind < Kind::List : is_tensor_part(call, child);
  };
  return std::ranges::all_of(value.children, is_allowed);
}

bool are_tensor_parts(const Case& call, Args parts) {
  return std::ranges::all_of(parts, [&](const Value& part) { return is_tensor_part(call, part); });
}

bool are_tensor_attributes(const Case& call, const Value& mention) {
  const Value& attributes = call.is_harmless.resolve(mention);
  for (size_t at = 0; at < attributes.children.size(); at += 2) {
    if (!is_tensor_attribute(attributes.children[at])) return false;
  }
  return attributes.is(Kind::Dict);
}

bool takes_parameter(const Case& call) {
  return call.args.size() == 4 && are_tensor_parts(call, call.args.first(3)) &&
         are_tensor_attributes(call, call.args[3]);
}

/// This function calls its first argument.
bool takes_typed_tensor(const Case& call) {
  const Args args = call.args;
  return args.size() == 4 && is_global(args[0], args[0].text) &&
         is_among(kRebuilders, after("torch._utils.", args[0].text)) && is_global(args[1], "torch.Tensor") &&
         args[2].is(Kind::Tuple) && is_tensor_part(call, args[2]) && are_tensor_attributes(call, args[3]);
}

enum Trait : unsigned {
  kIsHashable = 1,
  kHasItems = 2,
  kHasEntries = 4,
  /// Its state, if it has one, is a dict of attributes.
  kHasAttributes = 8,
  /// `takes` judges its state too.
  kHasOwnState = 16,
  kMayUseNew = 32,
  /// The name is harmless only in a call that `takes` has judged, and not as a value.
  kIsOnlyCalled = 64,
};

struct Callable {
  std::string_view name;
  bool (*takes)(const Case&);
  unsigned traits;
};

constexpr Callable kCallables[] = {
    {"argparse.Namespace", takes_nothing, kHasAttributes | kMayUseNew},
    {"types.SimpleNamespace", takes_nothing, kHasAttributes | kMayUseNew},
    {"builtins.bytearray", [](const Case& call) { return call.args.empty() || is_only(call.args, Kind::Bytes); }, 0},
    {"builtins.complex",
     [](const Case& call) { return call.args.size() == 2 && std::ranges::all_of(call.args, is_real); }, kIsHashable},
    {"builtins.frozenset", takes_list, kIsHashable},
    {"builtins.set", takes_list, 0},
    {"builtins.range",
     [](const Case& call) { return call.args.size() == 3 && std::ranges::all_of(call.args, is_any_int); }, kIsHashable},
    {"builtins.slice", [](const Case& call) { return call.args.size() == 3; }, 0},
    {"builtins.type", [](const Case& call) { return is_only(call.args, Kind::Null); }, kIsHashable | kIsOnlyCalled},
    {"builtins.getattr", takes_zone_method, kIsHashable | kIsOnlyCalled},
    {"operator.call", takes_zone, kIsHashable | kIsOnlyCalled},
    {"collections.Counter", [](const Case& call) { return call.args.empty() || is_only(call.args, Kind::Dict); },
     kHasEntries},
    {"collections.OrderedDict", takes_nothing, kHasEntries | kHasAttributes},
    {"collections.defaultdict", takes_factory, kHasEntries},
    {"collections.deque", takes_deque, kHasItems},
    {"datetime.date", takes_clock<4>, kIsHashable},
    {"datetime.time", takes_clock<6>, kIsHashable},
    {"datetime.datetime", takes_clock<10>, kIsHashable},
    {"datetime.timedelta",
     [](const Case& call) { return call.args.size() <= 3 && std::ranges::all_of(call.args, is_int); }, kIsHashable},
    {"datetime.timezone", takes_offset, kIsHashable},
    {"decimal.Decimal", [](const Case& call) { return is_only(call.args, Kind::Text); }, kIsHashable},
    {"fractions.Fraction", takes_fraction, kIsHashable},
    {"uuid.UUID", takes_uuid, kIsHashable | kHasOwnState | kMayUseNew},
    {"numpy.dtype", takes_dtype, kIsHashable | kHasOwnState},
    {"torch.device", takes_device, kIsHashable},
    {"torch.Size",
     [](const Case& call) {
       return is_only(call.args, Kind::Tuple) && std::ranges::all_of(call.args[0].children, is_int);
     },
     kIsHashable},
    {"torch.serialization._get_layout",
     [](const Case& call) { return call.args.size() == 1 && is_text_among(kLayouts, call.args[0]); }, kIsHashable},
    {"torch._utils._rebuild_parameter_with_state", takes_parameter, kIsHashable | kIsOnlyCalled},
    {"torch._tensor._rebuild_from_type_v2", takes_typed_tensor, kIsHashable | kIsOnlyCalled},
};

/// Each of these has several names.
constexpr Callable kPath{"", [](const Case& call) { return std::ranges::all_of(call.args, is_text); }, kIsHashable};
constexpr Callable kRebuilder{"", [](const Case& call) { return are_tensor_parts(call, call.args); },
                              kIsHashable | kIsOnlyCalled};
constexpr Callable kNumPyCallables[] = {
    {"multiarray.scalar", takes_scalar, kIsHashable | kIsOnlyCalled},
    {"multiarray._reconstruct", takes_array, kHasOwnState | kIsOnlyCalled},
    {"numeric._frombuffer", takes_buffer, kIsOnlyCalled},
};

const Callable* find_callable(std::string_view name) {
  const auto found = std::ranges::find(kCallables, name, &Callable::name);
  if (found != std::end(kCallables)) return found;
  for (const Callable& callable : kNumPyCallables) {
    if (is_numpy_function(name, callable.name)) return &callable;
  }
  // Python 3.13 has the paths in a module of their own.
  if (is_among(kPaths, after("pathlib.", name)) || is_among(kPaths, after("pathlib._local.", name))) return &kPath;
  return is_among(kRebuilders, after("torch._utils.", name)) ? &kRebuilder : nullptr;
}

bool is_constant(std::string_view name) {
  if (const std::optional<DType> dtype = find_dtype(after("torch.", name))) return has_dtype(*dtype);
  if (const std::optional<DType> dtype = find_dtype(after("numpy.", name))) return !numpy_code_of(*dtype).empty();
  return name == "zoneinfo.ZoneInfo" || is_among(kTorchConstants, after("torch.", name)) ||
         is_among(kBuiltinConstants, after("builtins.", name)) || is_among(kNumPyConstants, after("numpy.", name));
}

bool judge(Harmless& is_harmless, const Value& record) {
  const auto has = [&](record::Field field) { return !is_none(record.children[field]); };
  const Callable* callable = find_callable(record.text);
  const auto may = [&](unsigned traits) { return (callable->traits & traits) != 0; };
  if (!has(record::kArgs)) {
    return is_global(record, record.text) && (callable ? !may(kIsOnlyCalled) : is_constant(record.text));
  }
  if (callable == nullptr || has(record::kKwargs) || (record.integer != 0 && !may(kMayUseNew))) return false;
  if ((has(record::kItems) && !may(kHasItems)) || (has(record::kEntries) && !may(kHasEntries))) return false;
  const Value& state = record.children[record::kState];
  const bool is_state_allowed =
      is_none(state) || may(kHasOwnState) || (may(kHasAttributes) && is_harmless.has_plain_attributes(state));
  return is_state_allowed && callable->takes({is_harmless, record.children[record::kArgs].children, state});
}

}  // namespace

bool Harmless::operator()(const Value& mention) {
  // No harmless record needs more levels of records in its arguments.
  constexpr size_t kMaxDepth = 8;
  const Value& record = resolve(mention);
  // A stand-in goes back as the dict that it was, which is of no use as an argument.
  if (!record.is(Kind::Record) || origin::name_of(record) == origin::kStandIn || depth_ == kMaxDepth) return false;
  if (const auto [known, is_new] = verdicts_.try_emplace(&record, false); !is_new) return known->second;
  ++depth_;
  const bool verdict = judge(*this, record);
  --depth_;
  return verdicts_[&record] = verdict;
}

bool Harmless::has_plain_attributes(const Value& state) const {
  const Value& dict = resolve(state);
  for (size_t at = 0; at < dict.children.size(); at += 2) {
    const Value& key = dict.children[at];
    if (!is_text(key) || (key.text.starts_with("__") && key.text.ends_with("__"))) return false;
  }
  return dict.is(Kind::Dict);
}

bool is_hashable(const Value& record) {
  return is_none(record.children[record::kArgs]) || (find_callable(record.text)->traits & kIsHashable) != 0;
}

bool is_tensor_attribute(const Value& key) {
  return is_text(key) && !key.text.starts_with("__") && !is_among(kProperties, key.text);
}

}  // namespace tensorspan::pytorch
