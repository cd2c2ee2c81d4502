#include <algorithm>

#include "core/formats/numpy/header.h"
#include "core/formats/numpy/sparse.h"
#include "core/item/text_array.h"
#include "core/tensor/cast.h"
#include "core/tensor/private.h"

namespace tensorspan::numpy {
namespace {

Item bytes_member(std::string_view bytes) {
  text_array::Builder builder("bytes");
  builder.add(bytes);
  return builder.finish({});
}

Item shape_member(const Dims& shape) {
  const Tensor dims = private_tensor(DType::Int64, {std::ssize(shape)});
  std::ranges::copy(shape, reinterpret_cast<int64_t*>(dims.data()));
  return Item::plain(dims);
}

Item true_member() {
  const Tensor flag = private_tensor(DType::Bool, {});
  *flag.data() = std::byte{1};
  return Item::plain(flag);
}

Item index_member(const Tensor& indices, DType dtype) {
  if (indices.dtype() == dtype) return Item::plain(indices);
  const Tensor narrow = private_tensor(dtype, indices.shape());
  cast_into(indices, dtype, narrow.data());
  return Item::plain(narrow);
}

Tensor coords_of_dim(const Tensor& coords, int64_t dim) {
  const int64_t skipped = coords.size() == 0 ? 0 : dim * coords.strides()[0] * int64_t{sizeof(int64_t)};
  return {coords.storage(), coords.dtype(), {coords.shape()[1]}, {coords.strides()[1]}, coords.offset() + skipped};
}

}  // namespace

void check_sparse_for_scipy(const Description& item) {
  if (const std::optional<DType> dtype = find_dtype(item.dtype);
      !dtype || !has_descr(*dtype) || dtype == DType::Float16) {
    fail(Code::Unsupported, "npz holds a sparse tensor as SciPy does, which has no dtype for ", quote(item.dtype),
         ". Cast it, or save it in another format.");
  }
  if (item.shape.empty()) fail(Code::Unsupported, "npz holds a sparse tensor as SciPy does, which needs a dim.");
  if (!item.attributes.children.empty()) fail(Code::Unsupported, "npz cannot hold a tensor's attributes.");
}

std::vector<std::pair<std::string, Item>> sparse_members(const Item& item) {
  const Tensor& values = *item.find("values");
  // SciPy keeps the type of a file's indices, and much of scikit-learn takes only int32.
  const DType dtype = std::max(std::ranges::max(item.shape), values.size()) <= INT32_MAX ? DType::Int32 : DType::Int64;
  std::vector<std::pair<std::string, Item>> members;
  if (item.layout == layout::kCsr) {
    for (const char* role : {"indices", "indptr"}) members.emplace_back(role, index_member(*item.find(role), dtype));
  } else if (const Tensor& coords = *item.find("coords"); item.shape.size() == 2) {
    members.emplace_back("row", index_member(coords_of_dim(coords, 0), dtype));
    members.emplace_back("col", index_member(coords_of_dim(coords, 1), dtype));
  } else {
    members.emplace_back("coords", index_member(coords, dtype));
  }
  members.emplace_back("format", bytes_member(item.layout == layout::kCsr ? "csr" : "coo"));
  members.emplace_back("shape", shape_member(item.shape));
  members.emplace_back("data", Item::plain(values));
  members.emplace_back("_is_array", true_member());
  return members;
}

}  // namespace tensorspan::numpy
