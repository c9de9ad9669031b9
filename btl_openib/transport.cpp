#include "transport.hpp"

#include <algorithm>

#include "failure.hpp"
#include "godwit/mca/message.hpp"

namespace godwit::openib {
namespace {

constexpr const char* card_key = "godwit.openib.1";
std::vector<std::string> methods_in(const mca::Setting& list) {
  std::vector<std::string> methods;
  for (const std::string_view typed : mca::split(list.typed(), ',')) {
    const std::string name = mca::lower_case(typed);
    // udcm took the place of these two in Open MPI 1.7.
    methods.push_back(name == "oob" || name == "xoob" ? "udcm" : name);
    if (methods.back() != "udcm" && methods.back() != "rdmacm") {
      throw BadSetting{
          text("btl_openib_", list.name(), " names \"", typed, "\"; choose from udcm and rdmacm")};
    }
  }
  return methods;
}

std::vector<std::string> allowed_methods(bool xrc) {
  std::vector<std::string> methods = methods_in(parameters().cpc_include);
  if (methods.empty()) methods = {"udcm", "rdmacm"};
  for (const std::string& excluded : methods_in(parameters().cpc_exclude)) {
    std::erase(methods, excluded);
  }
  if (xrc) std::erase(methods, "rdmacm");
  if (methods.empty()) {
    throw BadSetting{
        text("btl_openib_cpc_include and btl_openib_cpc_exclude leave no connection "
             "method; allow udcm",
             xrc ? ", which X queues need" : " or rdmacm")};
  }
  return methods;
}

std::uint64_t agreement_on(const std::vector<QueueSpec>& specs, std::string method) {
  for (const QueueSpec& spec : specs)
    method += text(spec.kind == QueueKind::xrc ? "X" : ":", spec.size);
  return std::hash<std::string>{}(method);
}

}  // namespace

Transport::Transport(Port port, mca_btl_base_module_t& module)
    : device_{std::move(port)},
      registrations_{device_},
      queues_{device_, parse_queues(parameters().receive_queues.typed())},
      engine_{queues_,
              module,
              {.connect = [this](ProcessId peer, unsigned queue) { connect(peer, queue); },
               .make_room = [this] { return registrations_.evict(); }}},
      card_{.port = device_.address(),
            .xrc_domain = queues_.xrc() == nullptr ? 0 : queues_.xrc()->identity(),
            .ethernet = is_ethernet(device_.port().state)},
      connector_{choose_connector()},
      service_{device_, engine_, *connector_} {}

std::unique_ptr<Connector> Transport::choose_connector() {
  std::string failures;
  for (const std::string& method : allowed_methods(queues_.xrc() != nullptr)) {
    try {
      auto connector = method == "udcm" ? make_ud_connector(queues_, engine_)
                                        : make_rdmacm_connector(queues_, engine_);
      connector->describe(card_);
      card_.agreement = agreement_on(queues_.specs(), method);
      return connector;
    } catch (const Failure& failure) {
      failures += text(failures.empty() ? "" : ". Also, ", failure.what());
    }
  }
  throw Failure{failures};
}

void Transport::publish() const { mca::publish_card(card_key, card_); }

void Transport::publish_absence() { mca::publish_card(card_key, false); }

std::optional<Card> Transport::card_of(ProcessId peer) const {
  return peer == mca::self() ? card_ : mca::fetch_card<Card>(peer, card_key);
}

bool Transport::can_reach(ProcessId peer) const {
  const std::optional<Card> card = card_of(peer);
  if (!card || card->ethernet != card_.ethernet) return false;
  if (!card_.ethernet && !device_.shares_subnet(card->port) &&
      !parameters().allow_different_subnets.on()) {
    return false;
  }
  if (card->agreement != card_.agreement) {
    mca::warn_once(
        "btl openib leaves out ranks whose queue sizes or connection method differ from this "
        "one's. Give all the same btl_openib_receive_queues and btl_openib_cpc_include");
    return false;
  }
  return true;
}

void Transport::connect(ProcessId peer, unsigned queue) {
  if (const std::optional<Card> card = card_of(peer)) {
    connector_->connect(peer, queue, *card);
  } else {
    engine_.fail(peer, "PMIx no longer has its address");
  }
}

}  // namespace godwit::openib
