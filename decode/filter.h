/* --qpn, --opcode, --errors, --run, --rank, --host, --nic, --from and --to. */
#ifndef MT_DECODE_FILTER_H
#define MT_DECODE_FILTER_H

#include "base/error.h"
#include "decode/entry.h"

struct mt_rank_range {
	int32_t first, last;
};

struct mt_name_pattern {
	char text[128];
};

struct mt_name_patterns {
	struct mt_name_pattern *items;
	size_t count, capacity;
};

/* All zero selects everything. */
struct mt_filter {
	MT_VEC(struct mt_rank_range) ranks;
	struct mt_name_patterns hosts, nics;
	MT_VEC(uint32_t) qpns;
	bool ops[MT_OP_COUNT];
	uint32_t cqe_opcodes; /* a bit for each */
	bool by_opcode;
	bool errors;
	uint32_t run;
	bool has_from, has_to;
	/* Time a receive by its completion, since it may be posted long before its message. */
	bool receives_by_completion;
	int64_t from_ns, to_ns; /* both ends are included */
};

/* Each takes a list with commas, and adds to what is there. */
int mt_filter_add_qpns(struct mt_filter *filter, const char *list, struct mt_error *err);
int mt_filter_add_opcodes(struct mt_filter *filter, const char *list, struct mt_error *err);

int mt_filter_add_ranks(struct mt_filter *filter, const char *list, struct mt_error *err);
int mt_filter_add_hosts(struct mt_filter *filter, const char *list, struct mt_error *err);
int mt_filter_add_nics(struct mt_filter *filter, const char *list, struct mt_error *err);

bool mt_filter_is_empty(const struct mt_filter *filter);
/* Whether it has ranks, hosts or NICs; and whether those name this origin. */
bool mt_filter_names_origins(const struct mt_filter *filter);
bool mt_filter_names(const struct mt_filter *filter, const struct mt_origin *origin);
/* The same, and by its run. */
bool mt_filter_origin(const struct mt_filter *filter, const struct mt_origin *origin);
/* The same, but what is about a process as a whole goes with any of its NICs. filter may be NULL.
 */
bool mt_filter_figures(const struct mt_filter *filter, const struct mt_origin *origin);
/* Whether a request can be judged only once it has retired. */
bool mt_filter_needs_outcome(const struct mt_filter *filter);
/* Objects are selected by their origin alone. A loss passes unless it is known to be another's. */
bool mt_filter_entry(const struct mt_filter *filter, const struct mt_entry *entry);
bool mt_filter_request(const struct mt_filter *filter, const struct mt_request *request);

#endif
