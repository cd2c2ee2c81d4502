#include "core/checkpoint/chunks.h"

#include <algorithm>

#include "core/os/identity.h"

namespace tensorspan {
namespace {

constexpr uint64_t kPrime = (uint64_t{1} << 61) - 1;

/// A number below `kPrime` for each edge of each dim, which no file can foresee.
uint64_t weight_of_edge(size_t dim, int64_t edge) {
  static const uint64_t kSeed = os::random_id();
  uint64_t bits = kSeed + static_cast<uint64_t>(edge) * kMaxRank + dim;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return (bits ^ bits >> 31) % kPrime;
}

/// The volume of a box, modulo `kPrime`, in a space whose every dim is stretched at random. Boxes that tile a shape add
/// up to its volume under any stretch. Others do so by a chance of one in 2^55, so no two boxes need to be compared.
uint64_t stretched_volume(const Box& box) {
  __extension__ using Wide = unsigned __int128;
  uint64_t volume = 1;
  for (size_t dim = 0; dim < box.sizes.size(); ++dim) {
    const int64_t start = box.offsets[dim];
    const uint64_t length = kPrime + weight_of_edge(dim, start + box.sizes[dim]) - weight_of_edge(dim, start);
    volume = static_cast<uint64_t>(Wide{volume} * length % kPrime);
  }
  return volume;
}

bool is_inside(const Box& box, const Dims& shape) {
  if (box.offsets.size() != shape.size() || box.sizes.size() != shape.size()) return false;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (box.offsets[dim] < 0 || box.sizes[dim] < 0 || box.sizes[dim] > shape[dim] - box.offsets[dim]) return false;
  }
  return true;
}

}  // namespace

void check_tiling(const Dims& shape, std::span<const Box> boxes) {
  const int64_t wanted = element_count(shape, DType::UInt8);
  int64_t covered = 0;
  uint64_t volume = 0;
  for (const Box& box : boxes) {
    if (!is_inside(box, shape)) {
      fail(Code::Format, "its chunk of ", to_string(box.sizes), " at ", to_string(box.offsets),
           " reaches outside its shape, ", to_string(shape), ".");
    }
    if ((covered += element_count(box.sizes, DType::UInt8)) > wanted) {
      fail(Code::Format, "its chunks overlap: they have more than its ", wanted, " elements.");
    }
    volume = (volume + stretched_volume(box)) % kPrime;
  }
  if (covered < wanted) {
    fail(Code::Format, "its chunks leave a gap: they cover only ", covered, " of its ", wanted,
         " elements. A rank's part of the checkpoint may be missing.");
  }
  if (volume != stretched_volume({Dims(shape.size()), shape})) {
    fail(Code::Format, "its chunks overlap, and leave a gap elsewhere.");
  }
}

}  // namespace tensorspan
