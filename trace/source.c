#include "trace/source.h"

#include <stdarg.h>
#include <stdio.h>

int mt_source_origin(const struct mt_source_context *context, const struct mt_origin *like,
		     const struct mt_origin **origin, struct mt_error *err)
{
	struct mt_origin own = *like;

	/* A live recording knows its process, which may span several files. These do not. */
	if (own.method == MT_BY_LOG || own.method == MT_BY_PCAP) {
		own.instance += mt_mix64(context->input);
		own.file = context->name;
	}
	return mt_origins_intern(context->origins, &own, origin, err);
}

void mt_source_note(const struct mt_source_context *context, const char *format, ...)
{
	char text[1024];
	va_list args;

	if (!context->note)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	context->note(context->note_arg, text);
}

struct mt_record *mt_loss_make(struct mt_loss_record *loss, const struct mt_origin *origin,
			       enum mt_loss cause, uint64_t entries, const char *format, ...)
{
	va_list args;

	loss->data = (struct mt_loss_data){ .entries = entries, .cause = cause };
	va_start(args, format);
	vsnprintf(loss->data.text, sizeof(loss->data.text), format, args);
	va_end(args);
	loss->record = (struct mt_record){
		.origin = origin,
		.kind = MT_LOSS,
		.number = MT_NO_NUMBER,
		.flags = MT_FOUND_NOW,
	};
	mt_record_set(&loss->record, &loss->data, sizeof(loss->data));
	return &loss->record;
}
