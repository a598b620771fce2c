#include "capture/shim/object.h"

static enum mt_element element_of(const struct shim_object *object)
{
	const uint8_t kind = object->class->kind;

	return kind == MT_CQ ? MT_OF_CQ : kind == MT_QP ? MT_OF_QP : MT_OF_SRQ;
}

static const char *element_name(enum mt_element element)
{
	return element == MT_OF_CQ ? "CQ" : element == MT_OF_QP ? "QP" : "SRQ";
}

void shim_change_emit(struct shim_change *change, enum mt_event event)
{
	const struct shim_object *object = change->object;
	uint8_t *data = (uint8_t *)change->object + object->class->data_at;
	/* A DCT is recorded from when it has a number. Until then it keeps its creation's site. */
	const bool numbered = object->subject.number != MT_NO_NUMBER;

	change->site.event = event;
	if (numbered || event == MT_CREATE)
		memcpy(data, &change->site, sizeof(change->site));
	if (!numbered)
		return;
	shim_emit(object->class->kind, object->subject, change->ticks, change->value, data,
		  object->class->data_bytes);
}

void shim_async_event(struct shim_context *context, const void *description)
{
	struct ib_uverbs_async_event_desc event;
	struct shim_subject subject = shim_about_device(context->device);

	memcpy(&event, description, sizeof(event));

	struct mt_async_data data = { .type = event.event_type, .element = MT_OF_DEVICE };

	shim_enter();

	const struct shim_object *object = shim_find((const void *)(uintptr_t)event.element);

	if (object) {
		subject = object->subject;
		data.element = element_of(object);
	} else if (event.element && event.element <= UINT8_MAX) {
		subject.number = (uint32_t)event.element;
		data.element = MT_OF_PORT;
	}
	shim_emit(MT_ASYNC_EVENT, subject, 0, 0, &data, sizeof(data));
	shim_leave();
}

SHIM_COLD void shim_tell_unseen(struct shim_object *object, uint64_t ticks)
{
	if (object->unseen_told || object->sweeper)
		return;
	object->unseen_told = true;
	shim_emit_loss(object->subject, ticks, MT_LOSS_NOT_SEEN, element_of(object), 0,
		       MT_UNSEEN_FORMAT, element_name(element_of(object)), object->subject.number);
}

SHIM_COLD void shim_give_up(struct shim_object *object, uint64_t ticks, const char *why)
{
	object->unseen_told = object->tail_recorded = true;
	shim_emit_loss(object->subject, ticks, MT_LOSS_NOT_SEEN, element_of(object), 0,
		       "%s 0x%x was not seen: %s", element_name(element_of(object)),
		       object->subject.number, why);
}

SHIM_COLD void shim_tell_fallback(struct shim_object *object, uint64_t ticks, uint64_t lost,
				  const char *why)
{
	shim_emit_loss(
		object->subject, ticks, MT_LOSS_FALLBACK, element_of(object), lost,
		"%s 0x%x failed the self-check (%s), so it falls back to verbs-level records",
		element_name(element_of(object)), object->subject.number, why);
}

bool shim_are_provider_functions(const struct shim_context *context, const void *pointers)
{
	uintptr_t functions[3];

	/* libmlx5's structures are always large enough to reach that far. */
	if (context->is_mlx5)
		memcpy(functions, pointers, sizeof(functions));
	else if (!shim_peek(functions, pointers, sizeof(functions)))
		return false;
	for (size_t i = 0; i < MT_COUNT(functions); i++)
		if (functions[i] < context->provider_start || functions[i] >= context->provider_end)
			return false;
	return true;
}
