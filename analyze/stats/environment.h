/* What a trace says of the machines and settings that it was taken under. */
#ifndef MT_ANALYZE_STATS_ENVIRONMENT_H
#define MT_ANALYZE_STATS_ENVIRONMENT_H

#include "decode/entry.h"

#define MT_FACTS_MAX 1024
#define MT_FACT_VALUES_MAX 8
#define MT_COUNTERS_MAX 1024
#define MT_COUNTER_READINGS_MAX 131072

/* All strings here are input text. */
struct mt_fact {
	char name[80]; /* "firmware", "qp_mtu", a setting's name, or "$" and a variable's */
	char *value; /* once finished: the different values, sorted, with ", " between */
	char *values[MT_FACT_VALUES_MAX];
	uint32_t count;
	bool more; /* there were other values too */
};

struct mt_counter {
	char name[80];
	uint64_t increase; /* over all ports, each once however many processes read it */
};

/* One counter of one port, over all the processes that read it. */
struct mt_counter_reading {
	uint64_t before, after;
	size_t counter; /* its place among the names */
	bool has_before, has_after;
};

/* All zero is empty. Once finished, both lists are sorted by name. */
struct mt_environment {
	MT_VEC(struct mt_fact) facts;
	MT_VEC(struct mt_counter) counters;
	MT_VEC(struct mt_counter)
	names; /* of all counters that were read, in order of appearance */
	struct mt_map readings; /* by a hash of the port, and one of the name */
	uint64_t last_path; /* that a request named, so that the next like it costs nothing */
};

/* These four return false when out of memory. Records that say nothing of it are passed over. */
bool mt_environment_add(struct mt_environment *environment, const struct mt_record *record);
/* The class in a WQE's address vector, or of a captured message. */
bool mt_environment_add_path(struct mt_environment *environment, const struct mt_entry *entry);
bool mt_environment_merge(struct mt_environment *into, const struct mt_environment *from);
/* More may be added afterwards, and then it is finished again. */
bool mt_environment_finish(struct mt_environment *environment);
/* Once finished. Empty if there is no such fact. */
const char *mt_environment_value(const struct mt_environment *environment, const char *name);
/* False for a log or a capture, which shows no more than the class of its requests. */
bool mt_environment_is_recorded(const struct mt_environment *environment);
void mt_environment_free(struct mt_environment *environment);

#endif
