#include "events.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cstring>

#include "objects.hpp"

namespace emulator {
namespace {

constexpr Nanoseconds kAcknowledgementPatience = 10'000 * kMillisecond;

// Releases the lock for a wait. It is taken again even if the thread is cancelled.
struct Unlocked {
  Unlocked() { pthread_mutex_unlock(&fabric().lock); }
  ~Unlocked() { Locked::acquire(); }
};

void update_descriptor(Channel& channel) {
  const bool has_events = channel.events.size() > 0;
  if (has_events == channel.readable) return;
  channel.readable = has_events;
  eventfd_t count = 0;
  has_events ? eventfd_write(channel.fd, 1) : eventfd_read(channel.fd, &count);
}

bool concerns_port_or_device(ibv_event_type type) {
  return type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_DEVICE_FATAL;
}

}  // namespace

Channel& open_channel() {
  const int fd = eventfd(0, EFD_CLOEXEC);
  if (fd < 0) die("cannot create a descriptor for events: ", std::strerror(errno));
  return fabric().channels.add({.fd = fd}, this_process());
}

void close_channel(Handle channel) {
  close(fabric().channels[channel].fd);
  remove(fabric().channels[channel]);
}

void raise(Handle channel, const Event& event) {
  Channel* found = fabric().channels.find(channel);
  if (found == nullptr) return;
  found->events.push(event);
  if (found->owner == this_process()) {
    update_descriptor(*found);
  } else {
    sem_post(&fabric().processes[found->owner].attention);
  }
}

void raise(const EventSink& sink, int type) {
  raise(sink.channel, {.type = type, .object = sink.object});
}

void update_descriptors() {
  fabric().channels.for_each([](Channel& channel) {
    if (channel.owner == this_process()) update_descriptor(channel);
  });
}

bool take_event(Handle channel, Event& event) {
  while (Channel* found = fabric().channels.find(channel)) {
    if (found->events.size() > 0) {
      event = found->events.pop();
      update_descriptor(*found);
      if (event.object != nullptr) ++local().unacknowledged[event.object];
      return true;
    }
    pollfd wanted{.fd = found->fd, .events = POLLIN};
    if ((fcntl(wanted.fd, F_GETFL) & O_NONBLOCK) != 0) return errno = EAGAIN, false;
    const Unlocked unlocked;
    if (poll(&wanted, 1, -1) < 0) return false;
  }
  return errno = EBADF, false;
}

void acknowledge(void* object, unsigned count) {
  if (count == 0) return;
  unsigned& left = local().unacknowledged[object];
  if (count > left) die("more events were acknowledged than were taken");
  left -= count;
}

void forget_events(const EventSink& sink) {
  const Nanoseconds deadline = now() + kAcknowledgementPatience;
  while (local().unacknowledged[sink.object] > 0) {
    if (now() > deadline)
      die("an object is destroyed with events unacknowledged: verbs would hang");
    const Unlocked unlocked;
    usleep(1000);
  }
  local().unacknowledged.erase(sink.object);
  if (Channel* channel = fabric().channels.find(sink.channel)) {
    channel->events.remove_if([&](const Event& event) { return event.object == sink.object; });
    update_descriptor(*channel);
  }
}

}  // namespace emulator

using namespace emulator;

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  const Locked locked;
  const Channel& channel = open_channel();
  return new CompletionChannel{{.context = context, .fd = channel.fd}, channel.self};
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const Locked locked;
  if (channel->refcnt > 0) return refuse(EBUSY, "a CQ still uses the completion channel");
  close_channel(own(channel).channel);
  delete &own(channel);
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  const Locked locked;
  Event event{};
  if (!take_event(own(channel).channel, event)) return -1;
  *cq = static_cast<ibv_cq*>(event.object);
  *cq_context = (*cq)->cq_context;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned int nevents) {
  const Locked locked;
  acknowledge(cq, nevents);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const Locked locked;
  Event taken{};
  if (!take_event(own(context).async, taken)) return -1;
  *event = {.element = {.cq = static_cast<ibv_cq*>(taken.object)},
            .event_type = static_cast<ibv_event_type>(taken.type)};
  if (event->event_type == IBV_EVENT_PORT_ERR) event->element.port_num = kPort;
  return 0;
}

void ibv_ack_async_event(ibv_async_event* event) {
  const Locked locked;
  if (!concerns_port_or_device(event->event_type)) acknowledge(event->element.cq, 1);
}
