/* Files that are found among inputs and are none: archives, and what mlx5trace itself printed. */
#ifndef MT_CAPTURE_SNIFF_H
#define MT_CAPTURE_SNIFF_H

#include "base/error.h"

#define MT_OUTPUT_SNIFF_BYTES 4096

enum mt_own_output {
	MT_NOT_OWN_OUTPUT,
	MT_OWN_RESULT, /* a report, a table or a diagnosis */
	MT_OWN_HEX, /* entries in hex, which can be read as a log */
};

/* Whether one of decode's tables has a column of that name. The tables are in output/. */
typedef bool mt_column_test(const char *name, size_t length);

/* Without is_column, a table is known only if it starts with its default columns. */
enum mt_own_output mt_sniff_own_output(const uint8_t *head, size_t size, mt_column_test *is_column);
/* Fails with -EMEDIUMTYPE, and the command that unpacks it, if the file is an archive. */
int mt_refuse_archive(const char *name, const uint8_t *head, size_t size, struct mt_error *err);

#endif
