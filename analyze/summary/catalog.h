/* The processes that some summaries hold, and which part stands for each. */
#ifndef MT_ANALYZE_SUMMARY_CATALOG_H
#define MT_ANALYZE_SUMMARY_CATALOG_H

#include "analyze/summary/heading.h"
#include "base/text.h"

struct mt_catalog_file {
	const char *name; /* its path, unless it has a descriptor */
	int fd; /* or -1 */
	bool of_traces; /* it was made just now, of the traces beside the summaries */
};

struct mt_listed_part {
	struct mt_heading heading;
	uint64_t identity;
	uint32_t file;
	bool chosen; /* each process has one such part at most */
	bool has_other_times; /* than the part that was chosen in its place */
};

/* All zero is empty. */
struct mt_catalog {
	MT_VEC(struct mt_catalog_file) files;
	MT_VEC(struct mt_listed_part) parts; /* file by file */
};

/* Reads and checks all the blocks of a file. The caller keeps its name and descriptor. */
int mt_catalog_add(struct mt_catalog *catalog, struct mt_catalog_file file, struct mt_error *err);
/* Of each process: the part with the most entries, and then that of the largest batch. */
int mt_catalog_choose(struct mt_catalog *catalog, struct mt_error *err);
void mt_catalog_free(struct mt_catalog *catalog);

/* filter may be NULL. */
bool mt_part_is_selected(const struct mt_listed_part *part, const struct mt_filter *filter);
/* Returns 1 if the input of an mt_extent_analysis holds all that the chosen parts do, or -ENOMEM.
 */
int mt_catalog_is_within(const struct mt_catalog *catalog, const struct mt_analysis *extents,
			 struct mt_error *err);

typedef int mt_part_visitor(void *arg, const struct mt_listed_part *part,
			    const struct mt_bytes *body, struct mt_error *err);

/* Reads the files again, for the chosen parts. */
int mt_catalog_visit(const struct mt_catalog *catalog, mt_part_visitor *visit, void *arg,
		     struct mt_error *err);
/* Writes the chosen parts as one summary. */
int mt_catalog_write(const struct mt_catalog *catalog, int fd, const char *name, uint64_t launch,
		     struct mt_error *err);

typedef bool mt_part_test(const struct mt_listed_part *part, const void *arg);

/* Names the processes of the chosen parts that pass, or with NULL of all. Returns how many. */
size_t mt_catalog_name(const struct mt_catalog *catalog, mt_part_test *test, const void *arg,
		       struct mt_text *text);

#endif
