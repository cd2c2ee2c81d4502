#pragma once

#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/tensor/tensor.h"
#include "core/value/value.h"

namespace tensorspan {

namespace layout {
/// A dense item has one part, "data".
inline constexpr std::string_view kDense = "dense";
/// A CSR matrix has the parts "values" [nnz], "indices" [nnz] and "indptr" [rows + 1]. Indices have any integer type in
/// a file, and int64 in memory.
inline constexpr std::string_view kCsr = "sparse_csr";
/// A COO tensor has the parts "values" [nnz] and "coords" [rank, nnz].
inline constexpr std::string_view kCoo = "sparse_coo";
/// A quantized item has one part, "data", with the blocks that quant/quant.h describes.
inline constexpr std::string_view kQuantized = "quantized";
/// An array of text has the dtype "str", "bytes" or "object", and the parts that item/text_array.h describes.
inline constexpr std::string_view kText = "text";
}  // namespace layout

/// All that is known of an item, apart from its data.
struct Description {
  /// The layout is one of those above, or a format's own name for a layout whose parts are only carried.
  std::string layout{layout::kDense};
  /// The elements' type: a name in the dtype table; "float4_e2m1fn", "float6_e2m3fn" or "float6_e3m2fn", which are
  /// packed into one uint8 part; a format's own name for a type that is only carried; or empty where the layout has
  /// none.
  std::string dtype;
  /// The shape counts elements, also those of a packed type.
  Dims shape;
  /// The attributes are null, or a dict.
  Value attributes;
  /// The device that the tensor was saved from, or empty where the format does not say.
  std::string device;

  /// Whether the item is an ordinary tensor: dense, with a dtype of the table.
  bool is_plain() const { return layout == layout::kDense && find_dtype(dtype).has_value(); }
  bool is_sparse() const { return layout == layout::kCsr || layout == layout::kCoo; }
  bool is_text() const { return layout == layout::kText && (dtype == "str" || dtype == "bytes" || dtype == "object"); }
};

/// An item is a tensor of any layout, as a checkpoint stores it: a description, and the dense tensors that are its
/// parts.
struct Item : Description {
  struct Part {
    std::string role;
    Tensor tensor;
    /// The type is a format's own name for what the elements mean, where the dtype table has none. Otherwise it is
    /// empty.
    std::string type;
  };
  std::vector<Part> parts;

  static Item plain(Tensor tensor);
  /// The part that has `role`, or null.
  const Tensor* find(std::string_view role) const;
};

/// An item that takes a quarter of the memory when it is an ordinary tensor, for saves of many thousands.
class CompactItem {
 public:
  explicit CompactItem(Tensor tensor) : held_(std::move(tensor)) {}
  explicit CompactItem(Item item) : held_(std::make_shared<const Item>(std::move(item))) {}

  Item expand() const;
  /// The item's first part, or null if it has none.
  const Tensor* first_part() const;
  bool is_text() const;

 private:
  std::variant<Tensor, std::shared_ptr<const Item>> held_;
};

/// The bits of an element of a packed dtype, which are 4 or 6. Any other dtype gives 0.
unsigned packed_bits(std::string_view dtype);

// These two throw `Code::Shape` or `Code::DType`, with a message fragment, unless the item's parts fit its description.
// `check_item` in quant/quant.h chooses the check for an item of any layout.

/// Every index must be in range, but the indices need not be sorted or distinct.
void check_sparse(const Item& item);
/// An item whose layout or dtype is a format's own needs only a valid shape and one part or more.
void check_dense_or_foreign(const Item& item);

/// Passes the elements to `sink` in row-major order, in runs of whole elements and at most `most` bytes. All runs but
/// the last are equally long. Only a tensor that is not contiguous is copied, one run at a time. An unread tensor is
/// fetched a run at a time if it is contiguous, and otherwise whole. A copied or fetched run is valid only until `sink`
/// returns.
void for_each_run(const Tensor& tensor, size_t most, const std::function<void(std::span<const std::byte>)>& sink);

}  // namespace tensorspan
