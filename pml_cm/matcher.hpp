// MPI's matching for one communicator, in constant time whatever is waiting.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace godwit::pml {

/// As a source or a tag. Negative tags are Open MPI's own, and a wildcard does not match them.
inline constexpr int any = -1;

struct Envelope {
  std::int32_t source;
  std::int32_t tag;

  friend bool operator==(Envelope, Envelope) = default;
  [[nodiscard]] bool accepts(Envelope message) const {
    return (source == message.source || source == any) &&
           (tag == message.tag || (tag == any && message.tag >= 0));
  }
};

/// Which parts of an envelope are wildcards: one bit for the source and one for the tag.
using Pattern = unsigned;
inline constexpr Pattern exact = 0;
inline constexpr Pattern pattern_count = 4;

/// A receive or a message, which the matcher keeps in up to `Lists` lists at once.
template <std::size_t Lists>
struct Entry {
  struct Neighbours {
    Entry* older;
    Entry* newer;
  };
  Envelope envelope{};
  std::uint64_t sequence = 0;  // Zero while the matcher does not hold it.
  std::array<Neighbours, Lists> neighbours{};
};
using Posted = Entry<1>;
using Unexpected = Entry<pattern_count>;

/// A receive waits under its own envelope, wildcards and all, so a message looks in at most four
/// places and takes the oldest. A message waits under its envelope, and also under each wildcard
/// form of it that some receive has asked for since messages last ran out.
class Matcher {
 public:
  Matcher();

  [[nodiscard]] bool has_receives() const { return receives_ != 0; }
  [[nodiscard]] bool has_messages() const { return messages_ != 0; }

  void add(Posted& receive);
  void add(Unexpected& message);
  /// Removes and returns the oldest receive that accepts `message`, if there is one.
  [[nodiscard]] Posted* take_receive(Envelope message);
  /// The oldest message that `wanted` accepts, if there is one.
  [[nodiscard]] Unexpected* find_message(Envelope wanted);
  /// Returns false if the receive has been taken or was never added.
  bool remove(Posted& receive);
  void remove(Unexpected& message);
  /// Oldest first.
  [[nodiscard]] std::vector<Unexpected*> messages() const;

 private:
  template <class Item>
  struct List {
    Item* oldest = nullptr;
    Item* newest = nullptr;
    void append(Item& item, std::size_t which);
    void erase(Item& item, std::size_t which);
  };
  static constexpr Envelope vacant{INT32_MIN, 0};
  /// Keeps its key when its lists run empty, until the table is next rebuilt.
  struct Slot {
    Envelope key = vacant;
    List<Posted> receives;
    List<Unexpected> messages;
  };

  /// The key's slot, or the vacant one that it would get.
  [[nodiscard]] Slot& find(Envelope key);
  [[nodiscard]] Slot& claim(Envelope key);
  void rebuild();
  void index(Pattern pattern);
  [[nodiscard]] Slot& oldest_with_wildcards(Envelope message, Slot& exact_slot);
  [[nodiscard]] bool lists(Pattern pattern, Envelope message) const;
  void erase(Slot& slot, Posted& receive);

  std::vector<Slot> slots_;
  std::size_t mask_;
  std::size_t claimed_ = 0;
  std::uint64_t sequence_ = 0;
  std::size_t receives_ = 0;
  std::size_t messages_ = 0;
  std::array<std::size_t, pattern_count> receives_by_pattern_{};
  unsigned indexed_ = 1U << exact;  // One bit for each pattern under which messages are listed.
};

}  // namespace godwit::pml
