/* Memory regions. */
#include "capture/shim/numa.h"
#include "capture/shim/object.h"
#include "capture/shim/process.h"

struct shim_mr {
	struct shim_object object;
	struct mt_mr_data data;
};

/* Memory that the kernel pinned and the CPU cannot read is a peer device's, as by nvidia-peermem.
 */
static bool is_in_gpu(const struct shim_command *command)
{
	const struct ib_uverbs_reg_mr *in = &command->in.reg_mr;

	return command->dmabuf ||
	       (in->start && in->length && !(in->access_flags & IBV_ACCESS_ON_DEMAND) &&
		!shim_is_readable((uintptr_t)in->start));
}

static void create_mr(struct shim_object *object, struct shim_change *change)
{
	const struct shim_command *command = &change->command;
	const struct ib_uverbs_reg_mr *in = &command->in.reg_mr;

	((struct shim_mr *)object)->data = (struct mt_mr_data){
		.addr = in->access_flags & IBV_ACCESS_ZERO_BASED ? 0 : in->hca_va,
		.length = in->length,
		.lkey = command->out.reg_mr.lkey,
		.rkey = command->out.reg_mr.rkey,
		.access = in->access_flags,
		.pd = shim_pd_number(object->context, in->pd_handle),
		.dmabuf = command->dmabuf,
		.gpu = is_in_gpu(command),
		.data_direct = command->data_direct,
	};
	object->subject.number = command->out.reg_mr.lkey;
	/* Asking for the node of an on-demand page would fault it in. */
	if (!((struct shim_mr *)object)->data.gpu && in->start &&
	    !(in->access_flags & IBV_ACCESS_ON_DEMAND))
		shim_numa_tell_buffer(in->start);
}

static void modify_mr(struct shim_object *object, struct shim_change *change)
{
	struct mt_mr_data *data = &((struct shim_mr *)object)->data;
	const struct ib_uverbs_rereg_mr *in = &change->command.in.rereg_mr;
	const struct ib_uverbs_rereg_mr_resp *out = &change->command.out.rereg_mr;
	const bool new_keys = out->lkey != data->lkey || out->rkey != data->rkey;

	if (new_keys)
		shim_change_emit(change, MT_DESTROY);
	if (in->flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		data->addr = in->hca_va;
		data->length = in->length;
	}
	if (in->flags & IBV_REREG_MR_CHANGE_PD)
		data->pd = shim_pd_number(object->context, in->pd_handle);
	if (in->flags & IBV_REREG_MR_CHANGE_ACCESS)
		data->access = in->access_flags;
	data->lkey = object->subject.number = out->lkey;
	data->rkey = out->rkey;
	shim_change_emit(change, new_keys ? MT_CREATE : MT_MODIFY);
}

const struct shim_class shim_mr_class = {
	.kind = MT_MR,
	.bytes = sizeof(struct shim_mr),
	.data_at = offsetof(struct shim_mr, data),
	.data_bytes = sizeof(struct mt_mr_data),
	.create = create_mr,
	.modify = modify_mr,
};
