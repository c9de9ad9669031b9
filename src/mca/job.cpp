#include "godwit/mca/job.hpp"

#include <cstdlib>
#include <utility>

#include "godwit/mca/message.hpp"
#include "godwit/mca/ompi.hpp"

namespace godwit::mca {
namespace {

ProcessId id_from(opal_process_name_t name) {
  return ProcessId{std::uint64_t{name.jobid} << 32 | name.vpid};
}

opal_process_name_t name_from(ProcessId id) {
  const auto bits = static_cast<std::uint64_t>(id);
  return {static_cast<opal_jobid_t>(bits >> 32), static_cast<opal_vpid_t>(bits)};
}

/// How often MPI has started in this process. All ranks of a job start it together.
unsigned starts = 0;
bool start_counted = false;

/// After a full finalize PMIx goes on serving a distant rank's first value for a key, so each later
/// start has keys of its own. Another job's count is unknown, and it gets the plain key.
std::string key_for(ProcessId owner, const char* key) {
  const bool own_job = name_from(owner).jobid == opal_process_info.my_name.jobid;
  return starts > 1 && own_job ? text(key, ".", starts) : key;
}

void put(const std::string& key, std::span<const std::byte> value) {
  int status = PMIX_SUCCESS;
  OPAL_MODEX_SEND_STRING(status, PMIX_GLOBAL, key.c_str(), value.data(), value.size());
  if (status != PMIX_SUCCESS) fatal(text("cannot publish ", key, ": ", PMIx_Error_string(status)));
}

}  // namespace

ProcessId self() { return id_from(opal_process_info.my_name); }

ProcessId id_of(const opal_proc_t& process) { return id_from(process.proc_name); }

ProcessId id_of(const ompi_group_t& group, int rank) {
  return id_from(ompi_group_get_proc_name(&group, rank));
}

ompi_proc_t& process_of(ProcessId id) {
  return *reinterpret_cast<ompi_proc_t*>(ompi_proc_for_name(name_from(id)));
}

std::string describe(ProcessId id) {
  char* host = opal_get_proc_hostname(&process_of(id).super);
  std::string description = text("rank ", name_from(id).vpid, " on ", host);
  std::free(host);
  return description;
}

std::size_t job_size() { return opal_process_info.num_procs; }

std::size_t ranks_on_node() { return std::size_t{opal_process_info.num_local_peers} + 1; }

std::size_t rank_on_node() { return opal_process_info.my_local_rank; }

bool is_neighbour(ProcessId id) {
  if (name_from(id).jobid != opal_process_info.my_name.jobid) return false;
  // Open MPI creates all of a node's processes at start-up, so an unknown one is remote.
  const opal_proc_t* process = ompi_proc_lookup(name_from(id));
  return process != nullptr && OPAL_PROC_ON_LOCAL_NODE(process->proc_flags);
}

bool oversubscribed() { return opal_progress_yield_when_idle; }

void publish(const char* key, std::span<const std::byte> value) {
  if (!std::exchange(start_counted, true)) {
    ++starts;
    opal_finalize_append_cleanup([](void*) { start_counted = false; }, "godwit keys", nullptr);
  }
  put(key, value);
  if (starts > 1) put(key_for(self(), key), value);
}

std::vector<std::byte> fetch(ProcessId owner, const char* plain_key) {
  const std::string full_key = key_for(owner, plain_key);
  const char* key = full_key.c_str();
  opal_process_name_t name = name_from(owner);
  std::uint8_t* data = nullptr;
  size_t size = 0;
  int status = PMIX_SUCCESS;
  // A plain request for a key that was never published waits for seconds. After the fence the
  // local server has all that neighbours published; of other nodes it may have nothing yet.
  if (!opal_pmix_base_async_modex && is_neighbour(owner)) {
    OPAL_MODEX_RECV_STRING_IMMEDIATE(status, key, &name, &data, &size);
  } else {
    OPAL_MODEX_RECV_STRING(status, key, &name, &data, &size);
  }
  if (status != PMIX_SUCCESS) return {};
  const auto* first = reinterpret_cast<const std::byte*>(data);
  std::vector<std::byte> value(first, first + size);
  std::free(data);
  return value;
}

}  // namespace godwit::mca
