#include "capture/shim/change.h"

#include <errno.h>

#include "capture/shim/devx.h"
#include "capture/shim/failure.h"
#include "capture/shim/queue.h"
#include "capture/shim/site.h"
#include "capture/shim/sweeper.h"
#include "capture/shim/tail.h"
#include "capture/shim/umem.h"

static const struct shim_class *class_of(uint8_t kind)
{
	if (kind == MT_CQ)
		return &shim_cq_class;
	if (kind == MT_QP)
		return &shim_qp_class;
	return kind == MT_SRQ ? &shim_srq_class : &shim_mr_class;
}

static void wrap_context(struct shim_context *context, struct ibv_context *verbs)
{
	struct ibv_context_ops *ops = &verbs->ops;

	if (!shim_wraps_calls())
		return;
	shim_watch_refusals(context, verbs);
	ops->poll_cq = shim_poll_cq;
	ops->post_send = shim_post_send;
	ops->post_recv = shim_post_recv;
	ops->post_srq_recv = shim_post_srq_recv;
	/* Other providers bind a window through post_send. */
	if (context->is_mlx5)
		ops->bind_mw = shim_bind_mw;
}

/* The library's structure for a queue that is being made. Each starts with its context. */
static struct ibv_context *const *user_handle(const struct shim_command *command)
{
	const uint64_t address = command->kind == MT_CQ	 ? command->in.create_cq.user_handle :
				 command->kind == MT_QP	 ? command->in.create_qp.user_handle :
				 command->kind == MT_SRQ ? command->in.create_srq.user_handle :
							   0;

	return (struct ibv_context *const *)(uintptr_t)address;
}

/* Old releases fill in the context only after the command, and other libraries never do. */
static bool find_context(struct shim_context *context, struct ibv_context *const *queue)
{
	struct ibv_context *verbs = atomic_load(&context->verbs), copy;

	if (verbs)
		return true;
	if (!shim_peek(&verbs, queue, sizeof(void *)) || !shim_peek(&copy, verbs, sizeof(copy)) ||
	    copy.cmd_fd != atomic_load(&context->fd))
		return false;
	return shim_context_adopt(context, verbs, wrap_context);
}

static void tell_unrecordable(const struct shim_change *change, const char *what)
{
	shim_emit_loss(shim_about_device(change->context->device), 0, MT_LOSS_NOT_SEEN,
		       MT_OF_DEVICE, 0, "a queue was not seen: %s", what);
}

static void create(struct shim_change *change, const struct shim_class *class)
{
	struct ibv_context *const *queue = user_handle(&change->command);

	if (class->kind != MT_MR && !change->command.is_devx &&
	    !find_context(change->context, queue)) {
		tell_unrecordable(change, "it was not made by a libibverbs that is known");
		return;
	}
	shim_site(&change->site, MT_CREATE);
	shim_enter();
	change->object = shim_object_new(class);
	if (change->object) {
		change->object->context = change->context;
		change->object->handle = change->command.handle;
		change->object->subject.device = change->context->device;
		class->create(change->object, change);
		if (change->command.is_devx)
			shim_devx_complete(change->object, &change->command);
		shim_object_insert(change->object, queue);
		shim_sweeper_adopt(change->object, change);
		shim_change_emit(change, MT_CREATE);
		if (change->command.is_devx)
			shim_devx_tell_unreadable(change->object, &change->command);
	} else {
		tell_unrecordable(change, "the program is out of memory");
	}
	shim_leave();
}

static void prepare(struct shim_object *object, const struct shim_command *command)
{
	shim_sweeper_flush(object);
	if (object->class->prepare)
		object->class->prepare(object, command);
	if (command->event == MT_DESTROY || shim_command_resets(command))
		shim_tail_record(object);
}

void shim_change_begin(struct shim_change *change)
{
	const struct shim_command *command = &change->command;

	if (command->event == MT_CREATE)
		return;
	if (command->is_devx)
		shim_devx_as_change(change->context, &change->command);
	shim_site(&change->site, command->event);
	shim_enter();
	change->object = shim_find_handle(change->context, command->kind, command->handle);
	if (change->object)
		prepare(change->object, command);
	shim_leave();
	/*
	 * Stamped beforehand, it precedes what it causes on other threads: flushed completions, or
	 * a new object with the same number.
	 */
	change->ticks = shim_begin_command();
}

static void changed(struct shim_change *change)
{
	struct shim_object *object = change->object;

	/* Reading the answer has undone the rewriting. */
	if (change->command.is_devx)
		shim_devx_as_change(change->context, &change->command);
	shim_enter();
	shim_sweeper_changed(object, change);
	if (change->command.event == MT_DESTROY) {
		shim_change_emit(change, MT_DESTROY);
		shim_sweeper_forget(object);
		shim_object_remove(object);
	} else {
		object->class->modify(object, change);
	}
	shim_leave();
}

void shim_change_end(struct shim_change *change, bool succeeded)
{
	const struct shim_command *command = &change->command;

	if (!succeeded)
		shim_tell_failure(change, errno);
	else if (command->kind == SHIM_UMEM ||
		 (command->kind == SHIM_PD && command->event == MT_CREATE))
		shim_umem_note(change->context, command);
	else if (command->is_devx && command->event == MT_CREATE)
		shim_devx_as_creation(change->context, &change->command);
	if (command->event != MT_CREATE) {
		if (succeeded && change->object)
			changed(change);
		shim_end();
	} else if (succeeded && command->kind == SHIM_WORK_QUEUE) {
		tell_unrecordable(change,
				  "receives posted to a work queue (ibv_wq) are not recorded");
	} else if (succeeded && mt_kind_has_site(command->kind)) {
		create(change, class_of(command->kind));
	}
}
