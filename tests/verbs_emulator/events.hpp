// Channels of events, which any process may add to.
#pragma once

#include "process.hpp"

namespace emulator {

Channel& open_channel();
void close_channel(Handle channel);

/// Does nothing if the channel is gone.
void raise(Handle channel, const Event& event);
void raise(const EventSink& sink, int type);

/// Makes each descriptor of this process readable exactly if its channel has an event.
void update_descriptors();

/// Takes the next event, which then awaits acknowledgement. The lock is released while it waits.
/// False, with errno set, if there is none and the descriptor is non-blocking, or at a signal.
bool take_event(Handle channel, Event& event);
void acknowledge(void* object, unsigned count);

/// Withdraws an object's events, and waits until those already taken are acknowledged.
void forget_events(const EventSink& sink);

}  // namespace emulator
