// An ordered map that other processes read without its owner's help: neighbours by loads, all
// others by transfers. It replaces every table that would have an entry for each rank.
#pragma once

#include <optional>
#include <vector>

#include "godwit/net/exposed_pool.hpp"

namespace godwit::net {

using DirectoryKey = std::array<std::uint64_t, 3>;

struct DirectoryEntry {
  DirectoryKey key;
  std::vector<std::byte> value;
};

/// For use under the lock of the channel's owner. Changes and searches take logarithmic time.
class Directory {
 public:
  /// Publishes its root under `name`, so it must be made before the exchange of addresses.
  /// `channel` is the pool's.
  Directory(const char* name, ExposedPool& pool, Channel* channel);
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory();

  /// For a directory that outlives MPI_Finalize, before a new session's exchange of addresses.
  void publish_again() const;

  /// The key must be new. Throws std::bad_alloc, and then changes nothing.
  void insert(const DirectoryKey& key, Bytes value);
  void erase(const DirectoryKey& key);

  /// Finds, in the directory of that name in `owner`, the greatest key that is not above `key`.
  /// The result was true at some moment of the search, however the owner changes the directory.
  class Search {
   public:
    Search(Directory& directory, ProcessId owner, const DirectoryKey& key);
    Search(const Search&) = delete;
    Search& operator=(const Search&) = delete;
    /// May run at any time; a transfer in flight is abandoned safely.
    ~Search();

    /// Never waits. Returns true when the search is over; between calls the channel must advance.
    [[nodiscard]] bool advance();
    /// Empty if every key is greater.
    [[nodiscard]] const std::optional<DirectoryEntry>& found() const;

   private:
    struct State;
    std::unique_ptr<State> state_;
  };

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace godwit::net
