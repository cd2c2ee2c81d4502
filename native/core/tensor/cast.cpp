#include "core/tensor/cast.h"

#include <cmath>

#include "core/cpu/shares.h"
#include "core/tensor/copy.h"
#include "core/tensor/element_reader.h"
#include "core/tensor/elements.h"

namespace tensorspan {

void cast_into(const Tensor& source, DType dtype, std::byte* out) {
  if (source.size() == 0) return;
  if (dtype == source.dtype()) return copy_strided(source.data(), dtype, source.shape(), source.strides(), out);
  const auto item = static_cast<int64_t>(info(dtype).item_size);
  if (source.is_contiguous()) {
    // Captures by value lie together, so another core fetches them all at once.
    const auto in_item = static_cast<int64_t>(info(source.dtype()).item_size);
    const auto work = [=, in = source.data(), convert = Converter(source.dtype(), dtype)](int64_t begin, int64_t end) {
      convert(in + begin * in_item, end - begin, out + begin * item);
    };
    return share_elements(source.size(), kLeastShare, work);
  }
  const ElementReader reader(source, dtype);
  share_elements(source.size(), kLeastShare,
                 [&](int64_t begin, int64_t end) { reader.read(begin, end - begin, out + begin * item); });
}

Tensor cast(const Tensor& source, DType dtype) {
  if (dtype == source.dtype()) return clone(source);
  Tensor result = Tensor::empty(dtype, source.shape());
  // `untransposed` would copy the shape and strides, which shows in a small cast.
  if (source.is_contiguous()) {
    cast_into(source, dtype, result.data());
  } else {
    cast_into(untransposed(source), dtype, result.data());
  }
  return result;
}

std::optional<size_t> find_out_of_range(std::span<const double> values, DType dtype) {
  return elements::visit(dtype, [values]<typename Element>(Element) -> std::optional<size_t> {
    if constexpr (std::is_floating_point_v<typename Element::Wide>) {
      for (size_t i = 0; i < values.size(); ++i) {
        const double stored = Element::widen(Element::narrow(values[i]));
        if (!std::isfinite(stored) && stored != values[i] && !std::isnan(values[i])) return i;
      }
    }
    return std::nullopt;
  });
}

}  // namespace tensorspan
