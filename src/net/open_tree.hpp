// A B+-tree that others read while its owner changes it, with no lock and no order among the bytes
// of a read. Each node has a checksum and each leaf names the keys that it answers for, so one
// intact leaf proves an answer however the reader came to it. Inner nodes only show the way.
#pragma once

#include "godwit/net/directory.hpp"

namespace godwit::net {

/// Where a node or a value lies, in terms that every reader can resolve.
struct Place {
  static constexpr std::size_t most_chunks = 32;
  static constexpr std::size_t most_bytes = (std::size_t{1} << 22) - 1;

  std::uint64_t offset : 36;
  std::uint64_t chunk : 5;
  std::uint64_t bytes : 22;
  std::uint64_t present : 1;
};

struct TreeNode {
  static constexpr std::size_t capacity = 24;

  struct Slot {
    DirectoryKey key;  // In an inner node, the least key of the child.
    Place place;
    std::uint64_t value_checksum;
  };

  std::uint64_t checksum;
  std::uint32_t count;
  std::uint32_t level;  // Leaves have 0.
  DirectoryKey end;     // A leaf answers from its first key up to this; zero means no limit.
  std::array<Slot, capacity> slots;
};

/// Memory that stays readable after it is freed.
class TreeStorage {
 public:
  /// Throws std::bad_alloc.
  [[nodiscard]] virtual Place allocate(std::size_t bytes) = 0;
  virtual void free(Place place) = 0;
  [[nodiscard]] virtual std::byte* pointer(Place place) const = 0;

 protected:
  ~TreeStorage() = default;
};

/// The owner's side.
class OpenTree {
 public:
  /// `root` is the caller's, and never moves.
  OpenTree(TreeStorage& storage, TreeNode& root);
  OpenTree(const OpenTree&) = delete;
  OpenTree& operator=(const OpenTree&) = delete;
  ~OpenTree();

  void insert(const DirectoryKey& key, Bytes value);
  /// Does nothing for a key that is absent.
  void erase(const DirectoryKey& key);

 private:
  using Slot = TreeNode::Slot;

  [[nodiscard]] TreeNode& node_at(Place place) const;
  [[nodiscard]] TreeNode& leaf_for(const DirectoryKey& key) const;
  [[nodiscard]] TreeNode& leaf_before(const DirectoryKey& key) const;
  void reserve_nodes(std::size_t count);
  [[nodiscard]] Place take_node();
  void retire(Place node);
  [[nodiscard]] std::optional<Slot> insert_below(TreeNode& node, Slot slot);
  [[nodiscard]] Slot split_and_add(TreeNode& node, std::size_t position, const Slot& slot);
  void erase_below(TreeNode& node, const DirectoryKey& key);
  void free_below(TreeNode& node);

  TreeStorage& storage_;
  TreeNode& root_;
  // A stale reader may come to any former node, so its memory never holds anything else.
  std::vector<Place> spare_nodes_;
  std::size_t nodes_ = 0;
};

/// A reader's side: it asks for one piece after another, and starts again if one is torn or stale.
class TreeWalk {
 public:
  TreeWalk(Place root, const DirectoryKey& key) : root_{root}, wanted_{root}, key_{key} {}

  [[nodiscard]] bool over() const { return over_; }
  /// The caller copies `wanted` into `buffer`, then calls `examine`.
  [[nodiscard]] Place wanted() const { return wanted_; }
  [[nodiscard]] void* buffer();
  void examine();
  [[nodiscard]] const std::optional<DirectoryEntry>& found() const { return found_; }

 private:
  void examine_node();

  Place root_;
  Place wanted_;
  DirectoryKey key_;
  bool over_ = false;
  std::optional<DirectoryEntry> found_;  // Until the walk is over, a value not yet checked.
  std::uint64_t value_checksum_ = 0;
  TreeNode node_;
};

}  // namespace godwit::net
