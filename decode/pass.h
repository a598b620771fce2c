/*
 * One pass over the records, which feeds any number of analyses. docs/architecture.md shows how to
 * write one. A pass shares nothing that changes with any other, so each thread can have its own.
 */
#ifndef MT_DECODE_PASS_H
#define MT_DECODE_PASS_H

#include <signal.h>

#include "decode/join/join.h"

struct mt_analysis;

/*
 * Any member may be 0 or NULL. A function returns 0 or a negative errno, which ends the pass. self
 * is the analysis's state, or the arg of mt_pass_add() if it has none.
 */
struct mt_analysis_ops {
	/*
	 * Of its state, which starts with a struct mt_analysis. The pass allocates all three,
	 * zeroed.
	 */
	size_t state_bytes;
	size_t queue_bytes, request_bytes; /* see mt_queue_data() and mt_request_data() */
	/* It sees everything before this one does. A pass runs it once, however many use it. */
	const struct mt_analysis_ops *uses;

	int (*start)(void *self, struct mt_error *err);
	/* As struct mt_join_hooks describes them. */
	int (*entry)(void *self, const struct mt_entry *entry, struct mt_error *err);
	int (*posted)(void *self, const struct mt_request *request, struct mt_error *err);
	int (*retired)(void *self, const struct mt_request *request, struct mt_error *err);
	int (*idle)(void *self, struct mt_error *err); /* a followed input has nothing new */
	/*
	 * Makes its result that of the records so far. More may follow, and they must come to the
	 * same result as without this call. It is called once after the join has finished.
	 */
	int (*update)(void *self, struct mt_error *err);
	/*
	 * Adds the result of a finished pass over other ranks. NULL if the analysis has to see the
	 * ranks side by side.
	 */
	int (*merge)(void *self, const void *other, struct mt_error *err);
	/* Frees what the state and the data of its queues point to, even after a failed start. */
	void (*release)(void *self);
};

struct mt_analysis {
	const struct mt_analysis_ops *ops;
	const struct mt_join *join;
	const struct mt_filter *filter; /* NULL if all is selected */
	struct mt_pool *pool; /* may be NULL */
	const struct mt_analysis *used; /* see uses */
	void *arg; /* of mt_pass_add() */
	size_t queue_at, request_at;
};

static inline void *mt_queue_data(const struct mt_analysis *analysis, const struct mt_queue *queue)
{
	return (char *)queue + analysis->queue_at;
}

/* It lasts from the request's posted call to its retired call. */
static inline void *mt_request_data(const struct mt_analysis *analysis,
				    const struct mt_request *request)
{
	return (char *)request + analysis->request_at;
}

struct mt_pass;

/* options may be NULL. Their filter must outlive the pass. */
int mt_pass_new(const struct mt_join_options *options, struct mt_pass **pass, struct mt_error *err);
/* Before the first record. analysis may be NULL; it is valid until the pass is freed. */
int mt_pass_add(struct mt_pass *pass, const struct mt_analysis_ops *ops, void *arg,
		struct mt_analysis **analysis, struct mt_error *err);
int mt_pass_push(struct mt_pass *pass, const struct mt_record *records, size_t count,
		 struct mt_error *err);
/* Gives every analysis its result so far. Requests that are still pending are not in it. */
int mt_pass_update(struct mt_pass *pass, struct mt_error *err);
/* Retires what is pending, and gives every analysis its final result. */
int mt_pass_finish(struct mt_pass *pass, struct mt_error *err);
/* Pushes all of an input, and finishes. stop may be NULL; once it is set, this gives -EINTR. */
int mt_pass_read(struct mt_pass *pass, const struct mt_source_factory *input,
		 const volatile sig_atomic_t *stop, struct mt_error *err);
/* Both have finished, and have the same analyses. -ENOTSUP if one of those cannot merge. */
int mt_pass_merge(struct mt_pass *pass, const struct mt_pass *other, struct mt_error *err);
const struct mt_join *mt_pass_join(const struct mt_pass *pass);
/* The origins must still be there. pass may be NULL. */
void mt_pass_free(struct mt_pass *pass);

#endif
