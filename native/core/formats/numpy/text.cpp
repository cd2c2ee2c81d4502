#include "core/formats/numpy/text.h"

#include <algorithm>
#include <unordered_map>

#include "core/base/error.h"
#include "core/formats/pytorch/pickle.h"
#include "core/item/text_array.h"
#include "core/tensor/private.h"

namespace tensorspan::numpy {
namespace {

using pytorch::Pickle;

[[noreturn]] void refuse_objects() {
  fail(Code::Unsupported,
       "it is an object array of more than plain strings, which is stored as a pickle. tensorspan never runs one.");
}

}  // namespace

void order_by_rows(Item& array) {
  const Tensor& columns = array.parts[0].tensor;
  if (columns.size() == 0) return;
  const Tensor rows = private_tensor(columns.dtype(), columns.shape());
  const auto count = static_cast<size_t>(columns.shape()[0]);
  const size_t size = columns.byte_length() / count;
  const Dims strides = contiguous_strides(array.shape);
  for (size_t from = 0; from < count; ++from) {
    auto rest = static_cast<int64_t>(from);
    int64_t to = 0;
    for (size_t dim = 0; dim < strides.size(); rest /= array.shape[dim++]) to += rest % array.shape[dim] * strides[dim];
    std::copy_n(columns.data() + from * size, size, rows.data() + static_cast<size_t>(to) * size);
  }
  array.parts[0].tensor = rows;
}

void unpickle_strings(Item& array) {
  const Tensor& bytes = array.parts[0].tensor;
  const Pickle pickle = pytorch::read_pickle({reinterpret_cast<const char*>(bytes.data()), bytes.byte_length()});
  if (pickle.size < bytes.byte_length()) {
    fail(Code::Format, bytes.byte_length() - pickle.size,
         " bytes follow its object array. Usually several arrays were saved to it in a row; save them to an .npz "
         "instead.");
  }
  const std::string_view callee = pickle.callee_of(pickle.root);
  if (!callee.starts_with("numpy.") || !callee.ends_with("multiarray._reconstruct")) refuse_objects();
  // The state is a version, the shape, the dtype, the order in memory, and a list that is always in row-major order.
  const std::vector<Pickle::Ref>& state = pickle[pickle[pickle.root].children[Pickle::kState]].children;
  if (state.size() != 5 || !pickle[state[4]].is(Pickle::Kind::List)) refuse_objects();
  const std::vector<Pickle::Ref>& elements = pickle[state[4]].children;
  if (std::ssize(elements) != element_count(array.shape, DType::UInt8)) {
    fail(Code::Format, "its shape is ", to_string(array.shape), ", but its pickle has ", elements.size(), " elements.");
  }
  text_array::Builder builder("object");
  // A pickle refers to a repeated string in two bytes, however long it is.
  std::unordered_map<Pickle::Ref, size_t> positions;
  for (const Pickle::Ref element : elements) {
    if (const auto [first, is_new] = positions.try_emplace(element, builder.count()); !is_new) {
      builder.repeat(first->second);
    } else if (!pickle[element].is(Pickle::Kind::Text) || !builder.add(pickle[element].text)) {
      refuse_objects();
    }
  }
  array.parts = builder.finish(array.shape).parts;
}

}  // namespace tensorspan::numpy
