#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <utility>

namespace tensorspan {

/// A shape or strides. It works as a `std::vector` does, but holds up to four numbers itself: allocating them took a
/// fifth of the time that a small tensor needs to cross.
class Dims {
 public:
  using value_type = int64_t;
  using iterator = int64_t*;
  using const_iterator = const int64_t*;

  Dims() = default;
  explicit Dims(size_t count, int64_t value = 0) { resize(count, value); }
  Dims(std::initializer_list<int64_t> values) : Dims(values.begin(), values.end()) {}
  template <std::input_iterator Iterator>
  Dims(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(static_cast<int64_t>(*first));
  }
  Dims(const Dims& other) : Dims(other.begin(), other.end()) {}
  Dims(Dims&& other) noexcept { take(other); }
  Dims& operator=(Dims other) noexcept {
    take(other);
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* data() { return heap_ ? heap_.get() : own_; }
  const int64_t* data() const { return heap_ ? heap_.get() : own_; }
  iterator begin() { return data(); }
  iterator end() { return data() + size_; }
  const_iterator begin() const { return data(); }
  const_iterator end() const { return data() + size_; }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() const { return std::reverse_iterator(begin()); }
  int64_t& operator[](size_t at) { return data()[at]; }
  const int64_t& operator[](size_t at) const { return data()[at]; }
  int64_t& back() { return data()[size_ - 1]; }
  const int64_t& back() const { return data()[size_ - 1]; }
  bool operator==(const Dims& other) const { return std::ranges::equal(*this, other); }

  void push_back(int64_t value) {
    if (size_ == capacity_) reserve(2 * capacity_);
    data()[size_++] = value;
  }
  void pop_back() { --size_; }
  void clear() { size_ = 0; }

  void resize(size_t count, int64_t value = 0) {
    reserve(count);
    while (size_ < count) data()[size_++] = value;
    size_ = count;
  }

  void reserve(size_t count) {
    if (count <= capacity_) return;
    auto larger = std::make_unique<int64_t[]>(count);
    std::ranges::copy(*this, larger.get());
    heap_ = std::move(larger);
    capacity_ = count;
  }

  /// The range must be another container's.
  template <std::input_iterator Iterator>
  void insert(const_iterator position, Iterator first, Iterator last) {
    const ptrdiff_t at = position - begin();
    const size_t before = size_;
    for (; first != last; ++first) push_back(static_cast<int64_t>(*first));
    std::rotate(begin() + at, begin() + before, end());
  }
  void insert(const_iterator position, int64_t value) { insert(position, &value, &value + 1); }

  void erase(iterator position) {
    std::copy(position + 1, end(), position);
    --size_;
  }

 private:
  static constexpr size_t kOwn = 4;

  void take(Dims& other) noexcept {
    std::copy_n(other.own_, kOwn, own_);
    heap_ = std::move(other.heap_);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, kOwn);
  }

  int64_t own_[kOwn] = {};
  std::unique_ptr<int64_t[]> heap_;
  size_t size_ = 0;
  size_t capacity_ = kOwn;
};

}  // namespace tensorspan
