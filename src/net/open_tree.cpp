#include "open_tree.hpp"

#include <algorithm>
#include <ranges>

namespace godwit::net {
namespace {

using Slot = TreeNode::Slot;

/// The first leaf always has this key, with no value unless the user gave one. So every key has a
/// slot at or before it, and the first leaf never becomes empty.
constexpr DirectoryKey least_key{};

std::uint64_t fold(std::uint64_t left, std::uint64_t right) {
  const auto product = static_cast<unsigned __int128>(left) * right;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

/// Each 16 bytes are mixed with their position and the terms are added, so no multiplication waits
/// for another. A torn read passes with a chance of about one in 2^64.
std::uint64_t checksum_of(Bytes bytes) {
  constexpr std::uint64_t left_step = 0x9e3779b97f4a7c15;
  constexpr std::uint64_t right_step = 0xc2b2ae3d27d4eb4f;
  using Pair = std::array<std::uint64_t, 2>;
  Pair salt{};
  std::uint64_t sum = bytes.size();
  auto add = [&](const Pair& words) {
    salt = {salt[0] + left_step, salt[1] + right_step};
    sum += fold(words[0] ^ salt[0], words[1] ^ salt[1]);
  };
  for (; bytes.size() >= sizeof(Pair); bytes = bytes.subspan(sizeof(Pair))) {
    add(load<Pair>(bytes.data()));
  }
  Pair rest{};
  if (!bytes.empty()) std::memcpy(rest.data(), bytes.data(), bytes.size());
  add(rest);
  return sum;
}

std::uint64_t checksum_of(const TreeNode& node) {
  const std::size_t used = offsetof(TreeNode, slots) + node.count * sizeof(Slot);
  return checksum_of(bytes_of(node).first(used).subspan(sizeof node.checksum));
}

void seal(TreeNode& node) { node.checksum = checksum_of(node); }

bool intact(const TreeNode& node) {
  return node.count != 0 && node.count <= TreeNode::capacity && node.checksum == checksum_of(node);
}

/// How many of the node's keys are not above `key`.
std::size_t rank_of(const TreeNode& node, const DirectoryKey& key) {
  const std::span slots{node.slots.data(), node.count};
  return std::ranges::upper_bound(slots, key, {}, &Slot::key) - slots.begin();
}

void add_slot(TreeNode& node, std::size_t position, const Slot& slot) {
  Slot* slots = node.slots.data();
  std::copy_backward(slots + position, slots + node.count, slots + node.count + 1);
  slots[position] = slot;
  ++node.count;
}

void remove_slot(TreeNode& node, std::size_t position) {
  Slot* slots = node.slots.data();
  std::copy(slots + position + 1, slots + node.count, slots + position);
  --node.count;
}

}  // namespace

OpenTree::OpenTree(TreeStorage& storage, TreeNode& root) : storage_{storage}, root_{root} {
  root_ = {.count = 1};
  seal(root_);
}

OpenTree::~OpenTree() {
  free_below(root_);
  for (const Place node : spare_nodes_) storage_.free(node);
}

void OpenTree::free_below(TreeNode& node) {
  for (const Slot& slot : std::span{node.slots.data(), node.count}) {
    if (node.level > 0) free_below(node_at(slot.place));
    if (slot.place.present) storage_.free(slot.place);
  }
}

TreeNode& OpenTree::node_at(Place place) const {
  return *reinterpret_cast<TreeNode*>(storage_.pointer(place));
}

TreeNode& OpenTree::leaf_for(const DirectoryKey& key) const {
  TreeNode* node = &root_;
  while (node->level > 0) node = &node_at(node->slots[rank_of(*node, key) - 1].place);
  return *node;
}

TreeNode& OpenTree::leaf_before(const DirectoryKey& key) const {
  DirectoryKey previous = key;
  for (std::uint64_t& word : std::views::reverse(previous)) {
    if (word-- != 0) break;
  }
  return leaf_for(previous);
}

void OpenTree::reserve_nodes(std::size_t count) {
  // Room for every node, so that retiring one cannot fail.
  if (spare_nodes_.capacity() < nodes_ + count) spare_nodes_.reserve(2 * (nodes_ + count));
  for (; spare_nodes_.size() < count; ++nodes_) {
    spare_nodes_.push_back(storage_.allocate(sizeof(TreeNode)));
  }
}

Place OpenTree::take_node() {
  const Place node = spare_nodes_.back();
  spare_nodes_.pop_back();
  return node;
}

void OpenTree::retire(Place node) {
  // The checksum goes too, or a torn read could join it with the count that it once matched.
  node_at(node).checksum = 0;
  node_at(node).count = 0;
  spare_nodes_.push_back(node);
}

void OpenTree::insert(const DirectoryKey& key, Bytes value) {
  // Each level may split, and the root needs two nodes for that.
  if (leaf_for(key).count == TreeNode::capacity) reserve_nodes(root_.level + 2);
  const Slot slot{key, storage_.allocate(value.size()), checksum_of(value)};
  std::ranges::copy(value, storage_.pointer(slot.place));
  if (key == least_key) {
    TreeNode& first = leaf_for(key);
    first.slots[0] = slot;
    return seal(first);
  }
  const std::optional<Slot> upper = insert_below(root_, slot);
  if (!upper) return;
  const Place lower = take_node();
  node_at(lower) = root_;
  root_ = {.count = 2, .level = root_.level + 1, .slots = {Slot{least_key, lower}, *upper}};
  seal(root_);
}

/// Returns the slot for a new sibling, if `node` had to split.
std::optional<Slot> OpenTree::insert_below(TreeNode& node, Slot slot) {
  const std::size_t position = rank_of(node, slot.key);
  if (node.level > 0) {
    const std::optional<Slot> sibling = insert_below(node_at(node.slots[position - 1].place), slot);
    if (!sibling) return {};
    slot = *sibling;
  }
  if (node.count == TreeNode::capacity) return split_and_add(node, position, slot);
  add_slot(node, position, slot);
  seal(node);
  return {};
}

Slot OpenTree::split_and_add(TreeNode& node, std::size_t position, const Slot& slot) {
  // Keys mostly come in rising order, and a late split then leaves the nodes nearly full.
  const std::size_t kept = position == node.count ? node.count - 3 : node.count / 2;
  const Place place = take_node();
  TreeNode& upper = node_at(place);
  upper.count = node.count - kept;
  upper.level = node.level;
  upper.end = node.end;
  std::copy_n(&node.slots[kept], upper.count, upper.slots.data());
  node.count = kept;
  if (position <= kept) {
    add_slot(node, position, slot);
  } else {
    add_slot(upper, position - kept, slot);
  }
  if (node.level == 0) node.end = upper.slots[0].key;
  seal(upper);
  seal(node);
  return {upper.slots[0].key, place};
}

void OpenTree::erase(const DirectoryKey& key) {
  TreeNode& leaf = leaf_for(key);
  const std::size_t position = rank_of(leaf, key) - 1;
  const Slot slot = leaf.slots[position];
  if (slot.key != key || !slot.place.present) return;
  if (key == least_key) {
    leaf.slots[0] = {};
    seal(leaf);
  } else {
    if (position == 0) {
      TreeNode& previous = leaf_before(key);
      previous.end = leaf.count > 1 ? leaf.slots[1].key : leaf.end;
      seal(previous);
    }
    erase_below(root_, key);
  }
  while (root_.level > 0 && root_.count == 1) {
    const Place only = root_.slots[0].place;
    root_ = node_at(only);
    retire(only);
  }
  storage_.free(slot.place);
}

/// A node goes only once it is empty. The height stays logarithmic in the number of insertions.
void OpenTree::erase_below(TreeNode& node, const DirectoryKey& key) {
  const std::size_t position = rank_of(node, key) - 1;
  if (node.level > 0) {
    Slot& slot = node.slots[position];
    TreeNode& child = node_at(slot.place);
    erase_below(child, key);
    if (child.count != 0) {
      if (slot.key != key) return;
      slot.key = child.slots[0].key;
      return seal(node);
    }
    retire(slot.place);
  }
  remove_slot(node, position);
  seal(node);
}

void* TreeWalk::buffer() { return found_ ? static_cast<void*>(found_->value.data()) : &node_; }

void TreeWalk::examine() {
  if (!found_) return examine_node();
  over_ = checksum_of(found_->value) == value_checksum_;
  if (over_) return;
  found_.reset();
  wanted_ = root_;
}

void TreeWalk::examine_node() {
  wanted_ = root_;
  if (!intact(node_)) return;
  const std::size_t rank = rank_of(node_, key_);
  if (rank == 0) return;
  const Slot& slot = node_.slots[rank - 1];
  if (node_.level == 0) {
    if (node_.end != least_key && key_ >= node_.end) return;
    if (slot.place.present) found_.emplace(slot.key, std::vector<std::byte>(slot.place.bytes));
    value_checksum_ = slot.value_checksum;
    over_ = slot.place.bytes == 0;
  }
  wanted_ = slot.place;
}

}  // namespace godwit::net
