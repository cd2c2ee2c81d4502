#include "core/item/item.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/cuda/device.h"
#include "core/item/text_array.h"

namespace tensorspan {
namespace {

constexpr size_t kIndexRun = size_t{1} << 20;

const Tensor& require(const Item& item, std::string_view role, size_t rank) {
  const Tensor* part = item.find(role);
  if (part == nullptr) fail(Code::Shape, "it has no ", role, ".");
  if (part->rank() != rank)
    fail(Code::Shape, "its ", role, " has shape ", to_string(part->shape()), ", not ", rank, " dims.");
  return *part;
}

/// Calls `visit(position, index)` for the elements of an int64 tensor, in row-major order.
template <typename Visit>
void for_each_index(const Tensor& indices, std::string_view role, Visit&& visit) {
  if (indices.dtype() != DType::Int64)
    fail(Code::DType, "its ", role, " is ", info(indices.dtype()).name, ", not int64.");
  int64_t position = 0;
  for_each_run(indices, kIndexRun, [&](std::span<const std::byte> run) {
    for (const int64_t index : std::span(reinterpret_cast<const int64_t*>(run.data()), run.size() / sizeof(int64_t))) {
      visit(position++, index);
    }
  });
}

void check_csr(const Item& item, int64_t count) {
  if (item.shape.size() != 2)
    fail(Code::Shape, "a CSR matrix has 2 dims, but its shape is ", to_string(item.shape), ".");
  const Tensor& indices = require(item, "indices", 1);
  const Tensor& indptr = require(item, "indptr", 1);
  if (indices.size() != count || indptr.size() != item.shape[0] + 1) {
    fail(Code::Shape, "with ", count, " values in ", item.shape[0], " rows, it has ", indices.size(), " indices and ",
         indptr.size(), " row pointers.");
  }
  int64_t previous = 0;
  for_each_index(indptr, "indptr", [&](int64_t row, int64_t start) {
    if (start < previous || start > count || (row == 0 && start != 0) || (row == item.shape[0] && start != count)) {
      fail(Code::Shape, "its indptr must rise from 0 to ", count, ", but element ", row, " is ", start, ".");
    }
    previous = start;
  });
  for_each_index(indices, "indices", [&](int64_t, int64_t column) {
    if (column < 0 || column >= item.shape[1]) fail(Code::Shape, "it has column ", column, " of ", item.shape[1], ".");
  });
}

void check_coo(const Item& item, int64_t count) {
  const Tensor& coords = require(item, "coords", 2);
  const Dims wanted{static_cast<int64_t>(item.shape.size()), count};
  if (coords.shape() != wanted) {
    fail(Code::Shape, "its coords has shape ", to_string(coords.shape()), ", not ", to_string(wanted), ".");
  }
  for_each_index(coords, "coords", [&](int64_t position, int64_t index) {
    const auto dim = static_cast<size_t>(position / count);
    if (index < 0 || index >= item.shape[dim]) {
      fail(Code::Shape, "it has index ", index, " in dim ", dim, " of shape ", to_string(item.shape), ".");
    }
  });
}

}  // namespace

Item Item::plain(Tensor tensor) {
  Item item;
  item.dtype = info(tensor.dtype()).name;
  item.shape = tensor.shape();
  if (tensor.device() != kHost) item.device = cuda::device_name(tensor.device());
  item.parts.push_back({"data", std::move(tensor), {}});
  return item;
}

const Tensor* Item::find(std::string_view role) const {
  const auto part = std::ranges::find(parts, role, &Part::role);
  return part == parts.end() ? nullptr : &part->tensor;
}

Item CompactItem::expand() const {
  const Tensor* tensor = std::get_if<Tensor>(&held_);
  return tensor != nullptr ? Item::plain(*tensor) : *std::get<1>(held_);
}

const Tensor* CompactItem::first_part() const {
  if (const Tensor* tensor = std::get_if<Tensor>(&held_)) return tensor;
  const std::vector<Item::Part>& parts = std::get<1>(held_)->parts;
  return parts.empty() ? nullptr : &parts[0].tensor;
}

bool CompactItem::is_text() const { return held_.index() == 1 && std::get<1>(held_)->is_text(); }

unsigned packed_bits(std::string_view dtype) {
  if (dtype == "float4_e2m1fn") return 4;
  return dtype == "float6_e2m3fn" || dtype == "float6_e3m2fn" ? 6 : 0;
}

void check_sparse(const Item& item) {
  // Only the values take memory, so the product of a sparse shape may be as large as it likes.
  if (item.shape.size() > kMaxRank) fail(Code::Shape, "it has over ", kMaxRank, " dims.");
  if (std::ranges::any_of(item.shape, [](int64_t dim) { return dim < 0 || dim > kMaxSize; })) {
    fail(Code::Shape, "its shape is ", to_string(item.shape), ".");
  }
  const bool is_csr = item.layout == layout::kCsr;
  const Tensor& values = require(item, "values", 1);
  if (info(values.dtype()).name != item.dtype) {
    fail(Code::DType, "its values are ", info(values.dtype()).name, ", not ", quote(item.dtype), ".");
  }
  if (item.parts.size() != (is_csr ? 3U : 2U)) fail(Code::Shape, "it has parts that ", item.layout, " does not.");
  is_csr ? check_csr(item, values.size()) : check_coo(item, values.size());
}

void check_dense_or_foreign(const Item& item) {
  if (item.is_text()) return text_array::check(item);
  const int64_t count = element_count(item.shape, DType::UInt8);
  if (item.parts.empty()) fail(Code::Shape, "it has no parts.");
  const unsigned bits = item.layout == layout::kDense ? packed_bits(item.dtype) : 0;
  if (!item.is_plain() && bits == 0) return;
  const Tensor* data = item.find("data");
  if (data == nullptr || item.parts.size() != 1) fail(Code::Shape, "a dense tensor has the one part \"data\".");
  const bool fits = bits == 0 ? info(data->dtype()).name == item.dtype && data->shape() == item.shape
                              : data->dtype() == DType::UInt8 && data->size() == (count * bits + 7) / 8;
  if (!fits) {
    fail(Code::Shape, "its data, ", info(data->dtype()).name, to_string(data->shape()), ", does not fit ", item.dtype,
         to_string(item.shape), ".");
  }
}

}  // namespace tensorspan
