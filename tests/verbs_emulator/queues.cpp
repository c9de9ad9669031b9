// Completion queues, shared receive queues and XRC domains.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "events.hpp"
#include "objects.hpp"

namespace emulator {
namespace {

using Armed = CompletionQueue::Armed;

int poll_cq(ibv_cq* cq, int wanted, ibv_wc* wcs) {
  CompletionQueue& queue = *own(cq).shared;
  if (hides_completions() || queue.entries.size() == 0) return 0;
  const Locked locked;
  if (settings().short_polls) wanted = std::min(wanted, 1);
  int count = 0;
  for (; count < wanted && queue.entries.size() > 0; ++count) {
    const Completion done = queue.entries.pop();
    wcs[count] = done.wc;
    reach(*local().process, done.hop);
    if (QueuePair* qp = fabric().qps.find(done.wc.qp_num)) {
      qp->retired = std::max(qp->retired, done.retires);
    }
    if (done.wc.status != IBV_WC_SUCCESS && done.wc.status != IBV_WC_WR_FLUSH_ERR) {
      ++local().counters.traffic.failed_completions;
    }
  }
  return count;
}

int req_notify_cq(ibv_cq* cq, int solicited_only) {
  const Locked locked;
  Armed& armed = own(cq).shared->armed;
  armed = std::max(armed, solicited_only != 0 ? Armed::kSolicited : Armed::kAll);
  return 0;
}

int post_srq_recv(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  const Locked locked;
  return post_receives(fabric().receive_queues[srq->handle], wr, bad_wr);
}

ibv_srq* create_srq(ibv_context* context, ibv_srq_init_attr_ex* init) {
  const Locked locked;
  const auto has = [&](unsigned flag) { return (init->comp_mask & flag) != 0; };
  const bool xrc = has(IBV_SRQ_INIT_ATTR_TYPE) && init->srq_type == IBV_SRQT_XRC;
  if (settings().fail_create_srq.strikes()) return refuse_object(ENOMEM, "injected");
  if (has(IBV_SRQ_INIT_ATTR_TYPE) && init->srq_type == IBV_SRQT_TM) {
    return refuse_object(EOPNOTSUPP, "no tag matching");
  }
  if (!has(IBV_SRQ_INIT_ATTR_PD) || init->pd == nullptr || init->pd->context != context) {
    return refuse_object(EINVAL, "an SRQ needs a protection domain of its context");
  }
  if (xrc && (!has(IBV_SRQ_INIT_ATTR_XRCD) || !has(IBV_SRQ_INIT_ATTR_CQ) || !init->xrcd ||
              !init->cq || init->xrcd->context != context || init->cq->context != context)) {
    return refuse_object(EINVAL, "an XRC SRQ needs an XRC domain and a CQ of its context");
  }
  if (init->attr.max_wr == 0 || init->attr.max_wr > settings().max_srq_wr ||
      init->attr.max_sge > settings().max_sge) {
    return refuse_object(EINVAL, "the SRQ's size is outside the device's limits");
  }
  auto* srq = new Srq{{.context = context, .srq_context = init->srq_context, .pd = init->pd}};
  ReceiveQueue queue{.pd = init->pd->handle,
                     .limits = {init->attr.max_wr, init->attr.max_sge},
                     .async = {own(context).async, static_cast<ibv_srq*>(srq)}};
  if (xrc) {
    srq->xrcd = &own(init->xrcd);
    srq->cq = &own(init->cq);
    ++srq->xrcd->users;
    ++srq->cq->users;
    queue.xrcd = srq->xrcd->domain;
    queue.cq = srq->cq->handle;
  }
  srq->handle = fabric().receive_queues.add(queue, this_process()).self;
  ++own(init->pd).users;
  ++local().counters.resources.srqs;
  local().counters.resources.receive_entries += init->attr.max_wr;
  return srq;
}

int get_srq_num(ibv_srq* srq, std::uint32_t* number) {
  const Locked locked;
  if (own(srq).xrcd == nullptr) return refuse(EOPNOTSUPP, "only an XRC SRQ has a number");
  *number = srq->handle;
  return 0;
}

ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* init) {
  const Locked locked;
  if (!settings().xrc) return refuse_object(EOPNOTSUPP, "the device has no XRC");
  if (settings().fail_open_xrcd.strikes()) return refuse_object(ENOMEM, "injected");
  if (init->comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS)) {
    return refuse_object(EINVAL, "an XRC domain needs both a descriptor and flags");
  }
  struct stat file{};
  if (init->fd != -1 && fstat(init->fd, &file) != 0) return refuse_object(EBADF, "bad descriptor");
  bury_the_dead();
  const XrcDomain wanted{{}, own(context).adapter, file.st_dev, file.st_ino};
  XrcDomain* domain = fabric().xrcds.find_if([&](const XrcDomain& known) {
    return init->fd != -1 && known.adapter == wanted.adapter && known.inode == wanted.inode &&
           known.file_system == wanted.file_system;
  });
  if (settings().xrcd_race.strikes() && !domain) domain = &fabric().xrcds.add(wanted);
  if (domain != nullptr && (init->oflags & O_EXCL) != 0) {
    return refuse_object(EINVAL, "the XRC domain exists, and O_EXCL is set");
  }
  if (domain == nullptr && (init->oflags & O_CREAT) == 0) {
    return refuse_object(init->fd == -1 ? EINVAL : EAGAIN, "no such XRC domain, and no O_CREAT");
  }
  if (domain == nullptr) domain = &fabric().xrcds.add(wanted);
  ++domain->holds;
  const Hold& hold = fabric().holds.add({.xrcd = domain->self}, this_process());
  return new Xrcd{{context}, domain->self, hold.self};
}

int close_xrcd(ibv_xrcd* xrcd) {
  const Locked locked;
  if (own(xrcd).users > 0) return refuse(EBUSY, "an SRQ or a QP still uses the XRC domain");
  release(fabric().holds[own(xrcd).hold]);
  delete &own(xrcd);
  return 0;
}

}  // namespace

void add_queue_operations(verbs_context& context) {
  context.context.ops.poll_cq = poll_cq;
  context.context.ops.req_notify_cq = req_notify_cq;
  context.context.ops.post_srq_recv = post_srq_recv;
  context.create_srq_ex = create_srq;
  context.get_srq_num = get_srq_num;
  context.open_xrcd = open_xrcd;
  context.close_xrcd = close_xrcd;
}

void overrun(CompletionQueue& cq) {
  explain("a completion queue is overrun");
  cq.overrun = true;
  raise(cq.async, IBV_EVENT_CQ_ERR);
}

void complete(Handle cq, const Completion& completion, bool solicited) {
  CompletionQueue* queue = fabric().cqs.find(cq);
  if (queue == nullptr || queue->overrun) return;
  if (queue->entries.size() >= queue->capacity) return overrun(*queue);
  queue->entries.push(completion);
  const bool urgent = solicited || completion.wc.status != IBV_WC_SUCCESS;
  if (queue->armed == Armed::kAll || (queue->armed == Armed::kSolicited && urgent)) {
    queue->armed = Armed::kNo;
    raise(queue->notify, 0);
  }
}

int post_receives(ReceiveQueue& queue, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  for (; wr != nullptr; wr = wr->next) {
    if (static_cast<unsigned>(wr->num_sge) > queue.limits.max_sge) {
      return *bad_wr = wr, refuse(EINVAL, "the receive has too many SGEs");
    }
    if (queue.entries.size() >= queue.limits.max_wr) {
      return *bad_wr = wr, refuse(ENOMEM, "the receive queue is full");
    }
    Receive receive{.wr_id = wr->wr_id, .sge_count = wr->num_sge};
    std::copy_n(wr->sg_list, wr->num_sge, receive.sges);
    queue.entries.push(receive);
  }
  return 0;
}

}  // namespace emulator

using namespace emulator;

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  const Locked locked;
  if (settings().fail_create_cq.strikes()) return refuse_object(ENOMEM, "injected");
  if (cqe < 1 || static_cast<unsigned>(cqe) > settings().max_cqe || comp_vector != 0) {
    return refuse_object(EINVAL, "the CQ's size or vector is outside the device's limits");
  }
  if (channel != nullptr && channel->context != context) {
    return refuse_object(EINVAL, "the completion channel is of another context");
  }
  auto* cq = new Cq{{.context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe}};
  ibv_cq* const object = cq;
  cq->shared = &fabric().cqs.add({.capacity = static_cast<std::uint32_t>(cqe),
                                  .async = {own(context).async, object},
                                  .notify = {channel ? own(channel).channel : 0, object}},
                                 this_process());
  cq->handle = cq->shared->self;
  if (channel != nullptr) ++channel->refcnt;
  ++local().counters.resources.cqs;
  local().counters.resources.completion_entries += cqe;
  return cq;
}

int ibv_resize_cq(ibv_cq* cq, int cqe) {
  const Locked locked;
  CompletionQueue& queue = *own(cq).shared;
  const auto capacity = static_cast<std::uint32_t>(cqe);
  if (cqe < 1 || capacity > settings().max_cqe || capacity < queue.entries.size()) {
    return refuse(EINVAL, "the CQ's new size is too large, or too small for what it holds");
  }
  local().counters.resources.completion_entries += cqe - cq->cqe;
  queue.capacity = capacity;
  cq->cqe = cqe;
  return 0;
}

int ibv_destroy_cq(ibv_cq* cq) {
  const Locked locked;
  if (own(cq).users > 0) return refuse(EBUSY, "a QP or an SRQ still uses the CQ");
  forget_events(own(cq).shared->notify);
  forget_events(own(cq).shared->async);
  remove(*own(cq).shared);
  if (cq->channel != nullptr) --cq->channel->refcnt;
  --local().counters.resources.cqs;
  local().counters.resources.completion_entries -= cq->cqe;
  delete &own(cq);
  return 0;
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  ibv_srq_init_attr_ex init{.srq_context = srq_init_attr->srq_context,
                            .attr = srq_init_attr->attr,
                            .comp_mask = IBV_SRQ_INIT_ATTR_PD,
                            .pd = pd};
  return create_srq(pd->context, &init);
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
  const Locked locked;
  ibv_srq_attr& limits = fabric().receive_queues[srq->handle].limits;
  if (srq_attr_mask != IBV_SRQ_LIMIT) return refuse(EINVAL, "only an SRQ's limit can be changed");
  if (srq_attr->srq_limit > limits.max_wr) return refuse(EINVAL, "the limit exceeds the SRQ");
  limits.srq_limit = srq_attr->srq_limit;
  return 0;
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* srq_attr) {
  const Locked locked;
  *srq_attr = fabric().receive_queues[srq->handle].limits;
  return 0;
}

int ibv_destroy_srq(ibv_srq* srq) {
  const Locked locked;
  if (own(srq).users > 0) return refuse(EBUSY, "a QP still uses the SRQ");
  ReceiveQueue& queue = fabric().receive_queues[srq->handle];
  forget_events(queue.async);
  if (own(srq).xrcd != nullptr) {
    --own(srq).xrcd->users;
    --own(srq).cq->users;
  }
  --own(srq->pd).users;
  --local().counters.resources.srqs;
  local().counters.resources.receive_entries -= queue.limits.max_wr;
  remove(queue);
  delete &own(srq);
  return 0;
}
