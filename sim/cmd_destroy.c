/* What all commands that destroy an object share. */
#include <errno.h>

#include "sim/command.h"
#include "sim/events.h"

int sim_destroy(struct sim_call *call, enum sim_kind kind)
{
	struct sim_object *object = sim_object_find(call->context, kind, call->in.handle);

	if (!object)
		return -EINVAL;
	if (object->users)
		return -EBUSY;
	sim_events_withdraw(object);
	if (kind == SIM_CQ) {
		call->out.destroy_cq.comp_events_reported =
			((struct sim_cq *)object)->completion_events;
		call->out.destroy_cq.async_events_reported = object->async_events;
	} else {
		call->out.word = object->async_events;
	}
	sim_object_free(object);
	return 0;
}
