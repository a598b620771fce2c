/* The members of a record that is not device bytes, as values and as one line. */
#ifndef MT_OUTPUT_OBJECT_H
#define MT_OUTPUT_OBJECT_H

#include "output/table/table.h"
#include "trace/schema.h"

/* Room for the structure of any kind. */
union mt_object_data {
	uint64_t alignment;
	uint8_t bytes[MT_RECORD_BYTES_MAX];
};

/* A list is written into scratch. */
struct mt_value mt_member_value(const struct mt_member *member, const union mt_object_data *data,
				char *scratch, size_t size);
/* As "event=create type=RC", cut to size. It is input text. */
void mt_object_format(char *text, size_t size, const struct mt_record *record);
void mt_format_sges(char *text, size_t size, const struct mt_sge *sges, uint32_t count);

#endif
