#include "core/item/text_array.h"

#include <algorithm>
#include <bit>

#include "core/base/error.h"
#include "core/tensor/private.h"

namespace tensorspan::text_array {
namespace {

using Units = std::span<const std::byte>;

constexpr uint32_t kLastCodePoint = 0x10ffff;
constexpr uint64_t kMostEmptyValues = 1 << 16;
/// Padding may always fill this many units, and otherwise multiply an array's size by `kMostGrowth`.
constexpr uint64_t kFreePadding = 1 << 26;
constexpr uint64_t kMostGrowth = 256;
constexpr size_t kPaddedRun = size_t{4} << 20;

template <typename Element>
std::span<const Element> view_as(const Tensor& tensor) {
  return {reinterpret_cast<const Element*>(tensor.data()), static_cast<size_t>(tensor.size())};
}

Tensor copy_of(Units bytes, DType dtype, const Dims& shape) {
  Tensor tensor = private_tensor(dtype, shape);
  std::ranges::copy(bytes, tensor.data());
  return tensor;
}

/// The lists and elements that a shape nests to, as a float since that cannot overflow.
double nested_count(const Dims& shape) {
  double total = 1;
  double level = 1;
  for (const int64_t dim : shape) total += level *= static_cast<double>(dim);
  return total;
}

class Elements {
 public:
  explicit Elements(const Item& array)
      : unit(info(unit_of(array)).item_size),
        data_(array.parts[0].tensor),
        spans_(array.find("spans")),
        count_(static_cast<size_t>((spans_ ? *spans_ : data_).shape()[0])) {}

  const size_t unit;

  size_t count() const { return count_; }
  bool ends_with_zero(Units units) const {
    return !units.empty() && std::ranges::all_of(units.last(unit), [](std::byte byte) { return byte == std::byte{}; });
  }

  /// The element has no padding.
  Units operator[](size_t at) const {
    const Units all(data_.data(), data_.byte_length());
    if (spans_ == nullptr) {
      const size_t size = all.size() / count_;
      Units units = all.subspan(at * size, size);
      while (ends_with_zero(units)) units = units.first(units.size() - unit);
      return units;
    }
    const int64_t start = view_as<int64_t>(*spans_)[2 * at];
    const int64_t end = view_as<int64_t>(*spans_)[2 * at + 1];
    if (start < 0 || end < start || end > data_.size()) fail(Code::Shape, "its element ", at, " is outside its data.");
    return all.subspan(static_cast<size_t>(start) * unit, static_cast<size_t>(end - start) * unit);
  }

 private:
  const Tensor& data_;
  const Tensor* spans_;
  size_t count_;
};

/// Takes the first code point from text that is not empty, or gives nothing.
std::optional<uint32_t> take_code_point(std::string_view& text) {
  static constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto first = static_cast<uint8_t>(text[0]);
  const auto ones = static_cast<size_t>(std::countl_one(first));
  if (ones == 1 || ones > 4 || ones > text.size()) return {};
  uint32_t point = first & (0x7f >> ones);
  for (size_t at = 1; at < ones; ++at) {
    if ((text[at] & 0xc0) != 0x80) return {};
    point = point << 6 | (text[at] & 0x3f);
  }
  if (point < kLeast[ones] || point > kLastCodePoint) return {};
  text.remove_prefix(std::max<size_t>(ones, 1));
  return point;
}

std::string to_utf8(Units units) {
  std::string text;
  for (const uint32_t point : std::span(reinterpret_cast<const uint32_t*>(units.data()), units.size() / 4)) {
    if (point >= 0xd800 && point < 0xe000) fail(Code::Unsupported, "it has text with a lone surrogate.");
    int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    text += static_cast<char>((following > 0 ? 0xff80 >> following : 0) | point >> 6 * following);
    while (following-- > 0) text += static_cast<char>(0x80 | (point >> 6 * following & 0x3f));
  }
  return text;
}

Value nest(const Elements& elements, std::span<const int64_t> shape, size_t& next) {
  if (shape.empty()) {
    const Units units = elements[next++];
    if (elements.unit > 1) return Value::from_text(to_utf8(units));
    return Value::from_bytes({reinterpret_cast<const char*>(units.data()), units.size()});
  }
  Value list = Value::of(Value::Kind::List);
  list.children.reserve(static_cast<size_t>(shape[0]));
  for (int64_t at = 0; at < shape[0]; ++at) list.children.push_back(nest(elements, shape.subspan(1), next));
  return list;
}

bool add_nested(const Value& value, std::span<const int64_t> shape, Value::Kind kind, Builder& builder) {
  if (shape.empty()) return value.is(kind) && builder.add(value.text);
  if (!value.is(Value::Kind::List) || std::ssize(value.children) != shape[0]) return false;
  return std::ranges::all_of(value.children,
                             [&](const Value& child) { return add_nested(child, shape.subspan(1), kind, builder); });
}

}  // namespace

void check_empty_shape(const Dims& shape) {
  if (nested_count(shape) <= kMostEmptyValues) return;
  fail(Code::Unsupported, "it is text that takes no bytes, and its shape, ", to_string(shape), ", stands for over ",
       kMostEmptyValues, " empty strings or lists.");
}

void check(const Item& array) {
  const int64_t count = element_count(array.shape, DType::UInt8);
  const auto is_part = [&](size_t at, std::string_view role, DType dtype, size_t rank) {
    const Tensor& part = array.parts[at].tensor;
    return array.parts[at].role == role && part.dtype() == dtype && part.rank() == rank && part.is_contiguous() &&
           part.device() == kHost;
  };
  const bool is_padded =
      array.parts.size() == 1 && is_part(0, "data", unit_of(array), 2) && array.parts[0].tensor.shape()[0] == count;
  const bool is_unpadded = array.parts.size() == 2 && is_part(0, "data", unit_of(array), 1) &&
                           is_part(1, "spans", DType::Int64, 2) && array.parts[1].tensor.shape() == Dims{count, 2};
  if (!is_padded && !is_unpadded) fail(Code::Shape, "its parts are not those of an array of text.");
  if (array.parts.back().tensor.size() == 0) check_empty_shape(array.shape);
  const Elements elements(array);
  for (size_t at = 0; is_unpadded && at < elements.count(); ++at) elements[at];
  if (elements.unit == 1) return;
  for (const uint32_t point : view_as<uint32_t>(array.parts[0].tensor)) {
    if (point > kLastCodePoint) fail(Code::DType, "it has the code point ", point, ", which is past Unicode's last.");
  }
}

bool Builder::add(std::string_view element) {
  const size_t unit = dtype_ == "bytes" ? 1 : sizeof(uint32_t);
  spans_.push_back(static_cast<int64_t>(data_.size() / unit));
  if (unit == 1) data_ += element;
  while (unit > 1 && !element.empty()) {
    const std::optional<uint32_t> point = take_code_point(element);
    if (!point) return false;
    data_.append(reinterpret_cast<const char*>(&*point), unit);
  }
  spans_.push_back(static_cast<int64_t>(data_.size() / unit));
  return true;
}

void Builder::repeat(size_t position) { spans_.insert(spans_.end(), {spans_[2 * position], spans_[2 * position + 1]}); }

Item Builder::finish(Dims shape) const {
  Item array;
  array.layout = layout::kText;
  array.dtype = dtype_;
  array.shape = std::move(shape);
  const DType unit = unit_of(array);
  const auto units = static_cast<int64_t>(data_.size() / info(unit).item_size);
  array.parts.push_back({"data", copy_of(std::as_bytes(std::span(data_)), unit, {units}), {}});
  array.parts.push_back(
      {"spans", copy_of(std::as_bytes(std::span(spans_)), DType::Int64, {std::ssize(spans_) / 2, 2}), {}});
  return array;
}

std::string why_not_padded(const Item& array) {
  if (array.parts.size() == 1) return {};
  const Elements elements(array);
  for (size_t at = 0; at < elements.count(); ++at) {
    if (elements.ends_with_zero(elements[at]))
      return "its element " + std::to_string(at) + " ends with a NUL, which NumPy would drop.";
  }
  const uint64_t width = padded_width(array);
  const uint64_t size = static_cast<uint64_t>(array.parts[0].tensor.size()) + elements.count();
  if (elements.count() <= std::max(kFreePadding, kMostGrowth * size) / width) return {};
  return "padding its " + std::to_string(elements.count()) + " elements to a length of " + std::to_string(width) +
         " would make it over " + std::to_string(kMostGrowth) + " times as large.";
}

uint64_t padded_width(const Item& array) {
  if (array.parts.size() == 1) return static_cast<uint64_t>(array.parts[0].tensor.shape()[1]);
  const Value* least = array.attributes.find(kWidth);
  uint64_t width = std::max<uint64_t>(1, least ? least->as_uint().value_or(0) : 0);
  const Elements elements(array);
  for (size_t at = 0; at < elements.count(); ++at)
    width = std::max<uint64_t>(width, elements[at].size() / elements.unit);
  return width;
}

void for_each_padded_run(const Item& array, const std::function<void(Units)>& sink) {
  if (array.parts.size() == 1) return for_each_run(array.parts[0].tensor, kPaddedRun, sink);
  const Elements elements(array);
  const size_t size = padded_width(array) * elements.unit;
  std::vector<std::byte> run;
  for (size_t at = 0; at < elements.count(); ++at) {
    const Units units = elements[at];
    const size_t end = run.size() + size;
    run.insert(run.end(), units.begin(), units.end());
    run.resize(end);
    if (end < kPaddedRun && at + 1 < elements.count()) continue;
    sink(run);
    run.clear();
  }
}

Value to_lists(const Item& array, uint64_t& budget) {
  const Elements elements(array);
  double needed = nested_count(array.shape) * sizeof(Value);
  for (size_t at = 0; at < elements.count(); ++at) needed += static_cast<double>(elements[at].size() / elements.unit);
  if (needed > static_cast<double>(budget)) {
    fail(Code::Unsupported, "it has too much text to be kept as lists. An .npz file holds it as an array.");
  }
  budget -= static_cast<uint64_t>(needed);
  size_t next = 0;
  return nest(elements, array.shape, next);
}

std::optional<Item> from_lists(const Value& value) {
  Dims shape;
  const Value* first = &value;
  for (; first->is(Value::Kind::List) && !first->children.empty(); first = &first->children[0]) {
    shape.push_back(std::ssize(first->children));
  }
  if (shape.size() > kMaxRank || (!first->is(Value::Kind::Text) && !first->is(Value::Kind::Bytes))) return {};
  Builder builder(first->is(Value::Kind::Text) ? "str" : "bytes");
  if (!add_nested(value, shape, first->kind, builder)) return {};
  return builder.finish(std::move(shape));
}

}  // namespace tensorspan::text_array
