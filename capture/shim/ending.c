/* What becomes of the objects when their context is closed, or their process ends or forks. */
#include "capture/shim/sweeper.h"
#include "capture/shim/tail.h"

static void check(struct shim_object *object)
{
	shim_sweeper_flush(object);
	if (object->class->check)
		object->class->check(object);
}

/* A QP's CQEs come before the slots of its SRQ that have been used again. */
static void record_tail_of_qp(struct shim_object *object)
{
	if (object->class->kind == MT_QP)
		shim_tail_record(object);
}

static void after_fork(struct shim_object *object)
{
	/* From now on, only the parent moves its doorbell record. */
	object->unseen_told = object->tail_recorded = true;
	shim_sweeper_after_fork(object);
	if (object->class->after_fork)
		object->class->after_fork(object);
}

void shim_objects_check(const struct shim_context *context)
{
	shim_objects_each(context, check);
	shim_objects_each(context, record_tail_of_qp);
	shim_objects_each(context, shim_tail_record);
}

void shim_objects_forget(const struct shim_context *context)
{
	shim_objects_each(context, shim_object_remove);
}

static size_t kept_count;

static void keep_queue(struct shim_object *object)
{
	object->unseen_told = object->tail_recorded = true;
	shim_sweeper_forget(object);
	if (atomic_load(&object->verbs))
		kept_count++;
	else
		shim_object_remove(object);
}

bool shim_objects_keep_queues(const struct shim_context *context)
{
	kept_count = 0;
	shim_objects_each(context, keep_queue);
	return kept_count;
}

void shim_objects_after_fork(void)
{
	shim_objects_each(NULL, after_fork);
}
