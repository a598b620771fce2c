#include "capture/shim/change.h"

#include <errno.h>

#include "capture/shim/failure.h"
#include "capture/shim/queue.h"
#include "capture/shim/site.h"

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

static void tell_devx(const struct shim_change *change)
{
	/* The firmware commands that make a queue. Each answer has its number in the same place. */
	static const struct {
		uint16_t opcode;
		enum mt_element element;
		const char *name;
	} queues[] = {
		{ 0x400, MT_OF_CQ, "CQ" },	{ 0x500, MT_OF_QP, "QP" },
		{ 0x700, MT_OF_SRQ, "SRQ" },	{ 0x705, MT_OF_SRQ, "XRC SRQ" },
		{ 0x710, MT_OF_QP, "DCT" },	{ 0x717, MT_OF_SRQ, "XRQ" },
		{ 0x904, MT_OF_DEVICE, "SQ" },	{ 0x908, MT_OF_DEVICE, "RQ" },
		{ 0x90c, MT_OF_DEVICE, "RMP" },
	};
	const uint32_t number = mt_be24(change->command.out.bytes + 9);
	struct shim_subject subject = shim_about_device(change->context->device);

	for (size_t i = 0; i < MT_COUNT(queues); i++) {
		if (queues[i].opcode != mt_be16(change->command.in.bytes))
			continue;
		if (queues[i].element != MT_OF_DEVICE)
			subject.number = number;
		shim_emit_loss(
			subject, 0, MT_LOSS_NOT_SEEN, queues[i].element, 0,
			"%s 0x%x was not seen: the program made it through DEVX and drives it directly",
			queues[i].name, number);
	}
}

static void tell_unrecordable(const struct shim_change *change, const char *what)
{
	shim_emit_loss(shim_about_device(change->context->device), 0, MT_LOSS_NOT_SEEN,
		       MT_OF_DEVICE, 0, "a queue was not seen: %s", what);
}

static void create(struct shim_change *change, const struct shim_class *class)
{
	struct ibv_context *const *queue = user_handle(&change->command);

	if (class->kind != MT_MR && !find_context(change->context, queue)) {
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
		shim_object_insert(change->object, queue);
		shim_change_emit(change, MT_CREATE);
	} else {
		tell_unrecordable(change, "the program is out of memory");
	}
	shim_leave();
}

void shim_change_begin(struct shim_change *change)
{
	const struct shim_command *command = &change->command;

	if (command->event == MT_CREATE)
		return;
	shim_site(&change->site, command->event);
	shim_enter();
	change->object = shim_find_handle(change->context, command->kind, command->handle);
	if (change->object && change->object->class->prepare)
		change->object->class->prepare(change->object, command);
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

	shim_enter();
	if (change->command.event == MT_DESTROY) {
		shim_change_emit(change, MT_DESTROY);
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
	if (command->event != MT_CREATE) {
		if (succeeded && change->object)
			changed(change);
		shim_end();
	} else if (succeeded && command->kind == SHIM_DEVX_OBJECT) {
		tell_devx(change);
	} else if (succeeded && command->kind == SHIM_WORK_QUEUE) {
		tell_unrecordable(change,
				  "receives posted to a work queue (ibv_wq) are not recorded");
	} else if (succeeded && mt_kind_has_site(command->kind)) {
		create(change, class_of(command->kind));
	}
}
