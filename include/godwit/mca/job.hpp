// Facts about the job, and the exchange of addresses through PMIx.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <vector>

struct opal_proc_t;
struct ompi_proc_t;
struct ompi_group_t;

namespace godwit {

/// Names a process among all connected jobs: job number, then rank in that job.
enum class ProcessId : std::uint64_t {};

namespace mca {

[[nodiscard]] ProcessId self();
[[nodiscard]] ProcessId id_of(const opal_proc_t& process);
/// Creates no state for the member.
[[nodiscard]] ProcessId id_of(const ompi_group_t& group, int rank);
[[nodiscard]] ompi_proc_t& process_of(ProcessId id);
/// Such as "rank 3 on node17".
[[nodiscard]] std::string describe(ProcessId id);

[[nodiscard]] std::size_t job_size();
/// This job's processes on this node, the caller included, and the caller's place among them.
[[nodiscard]] std::size_t ranks_on_node();
[[nodiscard]] std::size_t rank_on_node();
/// Whether `id` belongs to this job and runs on this node.
[[nodiscard]] bool is_neighbour(ProcessId id);
/// Whether there are more ranks than cores, so that a waiting rank should yield.
[[nodiscard]] bool oversubscribed();

/// Offers bytes to all other processes. Works only until the pml has been selected.
void publish(const char* key, std::span<const std::byte> value);
/// What `owner` published; empty if it published nothing under that key.
[[nodiscard]] std::vector<std::byte> fetch(ProcessId owner, const char* key);

template <class Card>
void publish_card(const char* key, const Card& card) {
  publish(key, std::as_bytes(std::span{&card, 1}));
}

template <class Card>
[[nodiscard]] std::optional<Card> fetch_card(ProcessId owner, const char* key) {
  const std::vector<std::byte> bytes = fetch(owner, key);
  if (bytes.size() != sizeof(Card)) return {};
  Card card;
  std::memcpy(&card, bytes.data(), sizeof card);
  return card;
}

}  // namespace mca
}  // namespace godwit
