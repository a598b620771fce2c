/* Commands for completion queues and their channels. */
#include <errno.h>

#include "sim/clock.h"
#include "sim/command.h"
#include "sim/events.h"
#include "sim/memory.h"
#include "sim/queues.h"

int sim_create_channel(struct sim_call *call)
{
	struct sim_channel *channel;
	int ret = sim_channel_open(call->context, &channel);

	if (!ret)
		call->out.word = (uint32_t)channel->program_fd;
	return ret;
}

/* A queue's user handle is the first pointer from which the device can find the library's context.
 */
void sim_watch_clock(struct sim_context *context, uint64_t user_handle)
{
	/* An ibv_cq and an ibv_srq both start with it. */
	struct ibv_context *const *verbs = (struct ibv_context *const *)user_handle;

	if (context->clock_watched || !sim_memory_usable(user_handle, sizeof(uintptr_t), false) ||
	    !sim_memory_usable((uintptr_t)*verbs, sizeof(**verbs), true) ||
	    (*verbs)->cmd_fd != context->fd)
		return;
	sim_clock_watch_queries(*verbs);
	context->clock_watched = true;
}

int sim_create_cq(struct sim_call *call)
{
	const struct ib_uverbs_ex_create_cq *request = &call->in.create_cq;
	const struct mlx5_ib_create_cq *driver = &call->driver_in.create_cq;
	/* No channel is -1 in a write and absent in an ioctl. The device itself would take fd 0. */
	bool has_channel = request->comp_channel > 0;
	struct sim_channel *channel = has_channel ? sim_channel_find(request->comp_channel) : NULL;
	struct sim_cq_spec spec = {
		.at = { .ring = driver->buf_addr, .doorbell = driver->db_addr },
		.size = sim_round_up_power_of_2((request->cqe & SIM_MAX_CQES) + 1),
		.cqe_bytes = driver->cqe_size,
		.ignore_overrun = request->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN,
	};
	struct sim_cq *cq;
	int ret;

	if (driver->cqe_comp_en || driver->flags & ~MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX)
		return -EOPNOTSUPP;
	if (request->cqe > SIM_MAX_CQES || request->comp_vector >= SIM_COMPLETION_VECTORS)
		return -EINVAL;
	if (has_channel && (!channel || channel->object.context != call->context))
		return -EBADF;
	ret = sim_cq_new(call->context, &spec, &cq);
	if (ret)
		return ret;
	cq->object.user_handle = request->user_handle;
	sim_events_direct(&cq->object, call->event_fd);
	if (channel) {
		cq->channel = channel;
		sim_object_use(&cq->object, &channel->object);
		sim_events_watch(cq);
	}
	sim_watch_clock(call->context, request->user_handle);
	call->out.create_cq.base.cq_handle = cq->object.handle;
	call->out.create_cq.base.cqe = spec.size - 1;
	call->out.create_cq.response_length = sizeof(call->out.create_cq);
	call->driver_out.number = sim_number(&cq->object);
	return 0;
}

int sim_resize_cq(struct sim_call *call)
{
	const struct ib_uverbs_resize_cq *request = &call->in.resize_cq;
	const struct mlx5_ib_resize_cq *driver = &call->driver_in.resize_cq;
	struct sim_cq *cq = sim_object_find(call->context, SIM_CQ, request->cq_handle);
	uint32_t size;

	if (!cq || request->cqe > SIM_MAX_CQES || driver->cqe_size != cq->shared->cqe_bytes)
		return -EINVAL;
	size = sim_round_up_power_of_2(request->cqe + 1);
	if (!sim_memory_usable(driver->buf_addr, (uint64_t)size * driver->cqe_size, true))
		return -EFAULT;
	call->out.resize_cq.cqe = size - 1;
	return sim_cq_switch_ring(cq->shared, driver->buf_addr, size);
}

int sim_destroy_cq(struct sim_call *call)
{
	return sim_destroy(call, SIM_CQ);
}
