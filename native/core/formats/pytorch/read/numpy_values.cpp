#include "core/formats/pytorch/read/numpy_values.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/codec/shuffle.h"
#include "core/formats/pytorch/numpy_types.h"
#include "core/formats/pytorch/read/tensors.h"
#include "core/memory/private.h"
#include "core/tensor/cast.h"
#include "core/value/record.h"
#include "core/value/text.h"

namespace tensorspan::pytorch {
namespace {

using PickleKind = Pickle::Kind;
using Ref = Pickle::Ref;

bool calls(const Pickle& pickle, Ref ref, std::string_view function) {
  return is_numpy_function(pickle.callee_of(ref), function);
}

struct Numbers {
  DType dtype;
  /// Little-endian.
  std::string bytes;
};

std::optional<Numbers> numbers_of(const Pickle& pickle, Ref type, Ref data, const Dims& shape) {
  if (pickle.callee_of(type) != "numpy.dtype" || pickle.args_of(type).empty()) return {};
  const std::string_view code = pickle[pickle.args_of(type)[0]].text;
  const auto* known = std::ranges::find(kNumPyTypes, code, &NumPyType::code);
  const std::vector<Ref>& state = pickle[pickle[type].children[Pickle::kState]].children;
  if (known == std::end(kNumPyTypes) || state.size() < 2) return {};
  const DType dtype = known->dtype;
  std::optional<std::string> bytes =
      pickle[data].is(PickleKind::Text) ? std::string(pickle[data].text) : pickle.bytes_of(data);
  if (!bytes) return {};
  const uint64_t size = static_cast<uint64_t>(element_count(shape, dtype)) * info(dtype).item_size;
  if (bytes->size() != size) {
    fail(Code::Format, "NumPy's ", info(dtype).name, to_string(shape), " needs ", size, " bytes, but has ",
         bytes->size(), ".");
  }
  if (pickle[state[1]].text == ">" && alignment_of(dtype) > 1) {
    swap_bytes(std::as_writable_bytes(std::span(*bytes)), alignment_of(dtype));
  }
  return Numbers{dtype, std::move(*bytes)};
}

Dims fortran_strides(Dims shape) {
  std::ranges::reverse(shape);
  Dims strides = contiguous_strides(shape);
  std::ranges::reverse(strides);
  return strides;
}

template <typename Number>
Number cast_to(const Tensor& scalar, DType dtype) {
  Number number{};
  cast_into(scalar, dtype, reinterpret_cast<std::byte*>(&number));
  return number;
}

Value number_of(const Numbers& number) {
  const Tensor scalar(allocate_private(number.bytes.size()), number.dtype, {}, {}, 0);
  std::ranges::copy(std::as_bytes(std::span(number.bytes)), scalar.data());
  const std::string_view name = info(number.dtype).name;
  if (name == "bool") return Value::from_bool(number.bytes[0] != 0);
  if (name.starts_with("int")) return Value::from_int(cast_to<int64_t>(scalar, DType::Int64));
  if (name.starts_with("uint")) return Value::from_uint(cast_to<uint64_t>(scalar, DType::UInt64));
  if (name.starts_with("float")) return Value::from_float(cast_to<double>(scalar, DType::Float64));
  const auto [real, imaginary] = cast_to<std::array<double, 2>>(scalar, DType::Complex128);
  return record::make("builtins.complex",
                      Value::of(Value::Kind::Tuple, {Value::from_float(real), Value::from_float(imaginary)}));
}

/// The text or bytes of a scalar whose dtype has exactly its length.
std::optional<Value> string_of(const Pickle& pickle, Ref type, Ref data) {
  if (pickle.callee_of(type) != "numpy.dtype" || pickle.args_of(type).empty()) return {};
  const std::string_view code = pickle[pickle.args_of(type)[0]].text;
  const std::vector<Ref>& state = pickle[pickle[type].children[Pickle::kState]].children;
  if (!(code.starts_with('S') || code.starts_with('U')) || state.size() < 2 || pickle[state[1]].text == ">") return {};
  std::optional<std::string> bytes = pickle.bytes_of(data);
  if (!bytes) return {};
  if (code == "S" + std::to_string(bytes->size())) return Value::from_bytes(std::move(*bytes));
  std::u32string points(bytes->size() / sizeof(char32_t), 0);
  if (code != "U" + std::to_string(points.size()) || bytes->size() % sizeof(char32_t) != 0) return {};
  std::memcpy(points.data(), bytes->data(), bytes->size());
  std::optional<std::string> text = from_utf32(points);
  if (!text) return {};
  return Value::from_text(std::move(*text));
}

}  // namespace

std::optional<Entry> find_numpy_array(const Pickle& pickle, Ref ref, const FilePtr& file) {
  const std::span<const Ref> args = pickle.args_of(ref);
  Ref type = 0;
  Ref data = 0;
  std::optional<Dims> shape;
  std::optional<Dims> axes;
  bool is_fortran = false;
  if (calls(pickle, ref, "multiarray._reconstruct")) {
    const std::vector<Ref>& state = pickle[pickle[ref].children[Pickle::kState]].children;
    if (args.empty() || pickle.name_of(args[0]) != "numpy.ndarray" || state.size() != 5) return {};
    shape = dims_of(pickle, state[1]);
    type = state[2];
    is_fortran = pickle[state[3]].integer != 0;
    data = state[4];
  } else if (calls(pickle, ref, "numeric._frombuffer") && args.size() >= 4) {
    data = args[0];
    type = args[1];
    shape = dims_of(pickle, args[2]);
    is_fortran = pickle[args[3]].text == "F";
    if (pickle[args[3]].text == "K" && args.size() > 4) axes = dims_of(pickle, args[4]);
  }
  if (!shape) return {};
  Dims strides = is_fortran ? fortran_strides(*shape) : contiguous_strides(*shape);
  if (axes) {
    Dims ordered(shape->size());
    std::iota(ordered.begin(), ordered.end(), 0);
    if (!std::ranges::is_permutation(*axes, ordered)) return {};
    for (Dims* dims : {&*shape, &strides}) {
      for (size_t dim = 0; dim < ordered.size(); ++dim) ordered[dim] = (*dims)[static_cast<size_t>((*axes)[dim])];
      *dims = ordered;
    }
  }
  std::optional<Numbers> numbers = numbers_of(pickle, type, data, *shape);
  if (!numbers) return {};

  const StorageRef range{std::make_shared<SharedStorage>(), numbers->dtype, 0, std::ssize(numbers->bytes), ""};
  range.storage->whole.file = file;
  range.storage->whole.encoding = "pickle";
  range.storage->whole.shape = {range.size};
  range.storage->bytes = std::move(numbers->bytes);
  return dense_entry(view_of(range, range.dtype, std::move(*shape), std::move(strides), 0), "");
}

std::optional<std::pair<Value, std::string_view>> find_numpy_scalar(const Pickle& pickle, Ref ref) {
  const std::span<const Ref> args = pickle.args_of(ref);
  if (!calls(pickle, ref, "multiarray.scalar") || args.size() != 2) return {};
  const std::optional<Numbers> number = numbers_of(pickle, args[0], args[1], {});
  if (number) return std::pair(number_of(*number), std::string_view(info(number->dtype).name));
  std::optional<Value> string = string_of(pickle, args[0], args[1]);
  if (!string) return {};
  const std::string_view name = string->is(Value::Kind::Text) ? "str_" : "bytes_";
  return std::pair(std::move(*string), name);
}

}  // namespace tensorspan::pytorch
