// Keeps a layout valid after the call that named its datatype has returned.
#pragma once

#include <utility>

#include "godwit/core/layout.hpp"

namespace godwit {

class LayoutHold {
 public:
  LayoutHold() = default;
  explicit LayoutHold(const Layout& layout);
  LayoutHold(LayoutHold&& other) noexcept : datatype_{std::exchange(other.datatype_, nullptr)} {}
  LayoutHold& operator=(LayoutHold other) noexcept {
    std::swap(datatype_, other.datatype_);
    return *this;
  }
  ~LayoutHold() {
    if (datatype_ != nullptr) release();
  }

 private:
  void release();
  void* datatype_ = nullptr;
};

}  // namespace godwit
