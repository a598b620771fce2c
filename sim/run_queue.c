#include "sim/run_queue.h"

#include "sim/clock.h"

/* A binary heap that starts at 1. */
static struct sim_qp *heap[SIM_QPS + 1];
static uint32_t count;

static void put(uint32_t slot, struct sim_qp *qp)
{
	heap[slot] = qp;
	qp->run_queue_slot = slot;
}

static void settle(uint32_t slot, struct sim_qp *qp)
{
	for (; slot > 1 && heap[slot / 2]->due_ns > qp->due_ns; slot /= 2)
		put(slot, heap[slot / 2]);
	for (uint32_t child = 2 * slot; child <= count; slot = child, child *= 2) {
		if (child < count && heap[child + 1]->due_ns < heap[child]->due_ns)
			child++;
		if (heap[child]->due_ns >= qp->due_ns)
			break;
		put(slot, heap[child]);
	}
	put(slot, qp);
}

void sim_run_queue_set(struct sim_qp *qp, uint64_t due_ns)
{
	uint32_t slot = qp->run_queue_slot;

	qp->due_ns = due_ns;
	if (due_ns != SIM_NEVER) {
		settle(slot ? slot : ++count, qp);
	} else if (slot) {
		struct sim_qp *last = heap[count--];

		qp->run_queue_slot = 0;
		if (last != qp)
			settle(slot, last);
	}
}

struct sim_qp *sim_run_queue_first(void)
{
	return count ? heap[1] : NULL;
}

void sim_run_queue_clear(void)
{
	count = 0;
}
