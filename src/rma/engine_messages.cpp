// The engine as the receiver of messages from the network.
#include "engine.hpp"
#include "window.hpp"

namespace godwit::rma {

void Engine::send_signal(Endpoint& to, const Signal& signal) {
  channel_->send(to, bytes_of(Envelope{Envelope::Kind::signal}), bytes_of(signal));
}

void Engine::receive(Endpoint& from, net::Bytes message) {
  const auto envelope = load<Envelope>(message.data());
  const net::Bytes body = message.subspan(sizeof envelope);
  switch (envelope.kind) {
    case Envelope::Kind::batch:
      perform_batch(from, envelope, body.subspan(envelope.has_signal ? sizeof(Signal) : 0));
      if (envelope.has_signal) deliver(load<Signal>(body.data()));
      return;
    case Envelope::Kind::signal: return deliver(load<Signal>(body.data()));
    default: return network_route(from.process()).receive(envelope, body);
  }
}

/// Notes the batch where its origin can look, and returns the origin's generation.
std::uint64_t Engine::take_up(ProcessId origin, std::uint64_t number) {
  auto& note = peers_[origin].last_taken_up;
  if (note == nullptr) {
    std::byte* word = pool_.allocate(sizeof *note, sizeof *note);
    directory_.insert(keys::contact(origin), bytes_of(pool_.locate(word)));
    note = reinterpret_cast<std::atomic<std::uint64_t>*>(word);
  }
  note->store(number, std::memory_order_relaxed);
  order_stores_before_loads();  // revoke_batches has the other half.
  return state_.generations[ProcessState::generation_of(origin)].load(std::memory_order_acquire);
}

void Engine::perform_batch(Endpoint& from, Envelope envelope, net::Bytes commands) {
  if (offloaded()) {
    if (const std::uint64_t generation = take_up(from.process(), envelope.number);
        generation != envelope.generation) {
      envelope.kind = Envelope::Kind::refusal;
      envelope.generation = generation;
      return channel_->send(from, bytes_of(envelope));
    }
  }
  if (address_of(commands.data()) % alignof(Step) != 0) {
    aligned_commands_.assign(commands.begin(), commands.end());
    commands = aligned_commands_;
  }
  if (results_.size() < envelope.result_bytes) results_.resize(envelope.result_bytes);
  for (BatchReader reader{commands, results_.data()}; !reader.done();) {
    if (reader.guard() == 0) {
      reader.perform_next(state_.ranges);
      continue;
    }
    const auto window = windows_.find(reader.guard());
    const Operation operation = reader.take();
    if (window != windows_.end() && window->second->has_attached(operation)) {
      perform(operation, 0, state_.ranges);
    } else {
      envelope.status = Status::out_of_range;
    }
  }
  if (!envelope.wants_answer && envelope.status == Status::ok) return;
  envelope.kind = Envelope::Kind::answer;
  channel_->send(from, bytes_of(envelope), {results_.data(), envelope.result_bytes});
}

}  // namespace godwit::rma
