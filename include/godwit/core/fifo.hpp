// A queue of objects that carry their own link, so that joining it allocates nothing.
#pragma once

namespace godwit {

template <class Item>
class Fifo {
 public:
  [[nodiscard]] bool empty() const { return first_ == nullptr; }
  [[nodiscard]] Item* front() const { return first_; }

  void push(Item& item) {
    item.next = nullptr;
    (empty() ? first_ : last_->next) = &item;
    last_ = &item;
  }

  /// Returns null when empty.
  Item* pop() {
    Item* item = first_;
    if (item != nullptr) first_ = item->next;
    return item;
  }

 private:
  Item* first_ = nullptr;
  Item* last_ = nullptr;
};

}  // namespace godwit
