#include "decode/pass.h"

#include "trace/index/selection.h"

#define ANALYSES_MAX 16

struct member {
	const struct mt_analysis_ops *ops;
	void *self;
	struct mt_analysis *analysis;
};

/* The analyses that have one of the hooks that are called for every entry. */
#define LISTENERS(subject) \
	struct { \
		size_t count; \
		struct { \
			int (*hook)(void *self, const subject *, struct mt_error *err); \
			void *self; \
		} items[ANALYSES_MAX]; \
	}

struct mt_pass {
	LISTENERS(struct mt_entry) entry;
	LISTENERS(struct mt_request) posted, retired;
	struct mt_join *join;
	const struct mt_filter *filter;
	struct mt_pool *pool;
	size_t count;
	struct member members[ANALYSES_MAX]; /* each after the one that it uses */
};

#define LISTEN(listeners, function, state) \
	do { \
		(listeners).items[(listeners).count].hook = (function); \
		(listeners).items[(listeners).count].self = (state); \
		(listeners).count += (function) != NULL; \
	} while (0)

/* Returns from the caller, with 0 or with the first failure. */
#define TELL(listeners, subject, err) \
	do { \
		int status = 0; \
\
		for (size_t i = 0; i < (listeners).count && !status; i++) \
			status = (listeners).items[i].hook((listeners).items[i].self, subject, \
							   err); \
		return status; \
	} while (0)

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	TELL(((const struct mt_pass *)arg)->entry, entry, err);
}

static int on_posted(void *arg, const struct mt_request *request, struct mt_error *err)
{
	TELL(((const struct mt_pass *)arg)->posted, request, err);
}

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *err)
{
	TELL(((const struct mt_pass *)arg)->retired, request, err);
}

static int on_idle(const struct mt_pass *pass, struct mt_error *err)
{
	int ret = 0;

	for (size_t i = 0; i < pass->count && !ret; i++)
		if (pass->members[i].ops->idle)
			ret = pass->members[i].ops->idle(pass->members[i].self, err);
	return ret;
}

int mt_pass_update(struct mt_pass *pass, struct mt_error *err)
{
	int ret = 0;

	for (size_t i = 0; i < pass->count && !ret; i++)
		if (pass->members[i].ops->update)
			ret = pass->members[i].ops->update(pass->members[i].self, err);
	return ret;
}

int mt_pass_new(const struct mt_join_options *options, struct mt_pass **result,
		struct mt_error *err)
{
	struct mt_pass *pass = calloc(1, sizeof(*pass));
	const int ret = pass ? mt_join_new(options, NULL, &pass->join, err) : mt_fail_memory(err);

	if (ret) {
		free(pass);
		return ret;
	}
	if (options && !mt_filter_is_empty(options->filter))
		pass->filter = options->filter;
	pass->pool = options ? options->pool : NULL;
	*result = pass;
	return 0;
}

static struct mt_analysis *find(const struct mt_pass *pass, const struct mt_analysis_ops *ops)
{
	for (size_t i = 0; i < pass->count; i++)
		if (pass->members[i].ops == ops)
			return pass->members[i].analysis;
	return NULL;
}

/* The join calls a single analysis itself. */
static void set_hooks(struct mt_pass *pass)
{
	const struct mt_analysis_ops *ops = pass->members[0].ops;
	const struct mt_join_hooks direct = { ops->entry, ops->posted, ops->retired,
					      pass->members[0].self };
	const struct mt_join_hooks each = { on_entry, on_posted, on_retired, pass };

	mt_join_set_hooks(pass->join, pass->count == 1 ? &direct : &each);
}

int mt_pass_add(struct mt_pass *pass, const struct mt_analysis_ops *ops, void *arg,
		struct mt_analysis **result, struct mt_error *err)
{
	struct mt_analysis *used = find(pass, ops->uses), *analysis;
	int ret = ops->uses && !used ? mt_pass_add(pass, ops->uses, NULL, &used, err) : 0;
	void *self;

	if (ret)
		return ret;
	if (pass->count == ANALYSES_MAX)
		return mt_fail(err, E2BIG, "a pass runs at most %d analyses", ANALYSES_MAX);
	analysis = calloc(1, MT_MAX(ops->state_bytes, sizeof(*analysis)));
	if (!analysis)
		return mt_fail_memory(err);
	*analysis = (struct mt_analysis){
		.ops = ops,
		.join = pass->join,
		.filter = pass->filter,
		.pool = pass->pool,
		.used = used,
		.arg = arg,
		.queue_at = mt_join_extend_queues(pass->join, ops->queue_bytes),
		.request_at = mt_join_extend_requests(pass->join, ops->request_bytes),
	};
	self = ops->state_bytes ? analysis : arg;
	pass->members[pass->count++] = (struct member){ ops, self, analysis };
	LISTEN(pass->entry, ops->entry, self);
	LISTEN(pass->posted, ops->posted, self);
	LISTEN(pass->retired, ops->retired, self);
	set_hooks(pass);
	ret = ops->start ? ops->start(self, err) : 0;
	if (!ret && result)
		*result = analysis;
	return ret;
}

int mt_pass_push(struct mt_pass *pass, const struct mt_record *records, size_t count,
		 struct mt_error *err)
{
	return mt_join_push(pass->join, records, count, err);
}

int mt_pass_finish(struct mt_pass *pass, struct mt_error *err)
{
	const int ret = mt_join_finish(pass->join, err);

	return ret ? ret : mt_pass_update(pass, err);
}

static int push_all(struct mt_pass *pass, struct mt_source *source,
		    const volatile sig_atomic_t *stop, struct mt_error *err)
{
	for (;;) {
		const struct mt_record *records;
		int ret = (source->next_batch ? source->next_batch : source->next)(source, &records,
										   err);

		if (mt_unlikely(stop && *stop) && ret > 0)
			return mt_fail(err, EINTR, "interrupted while reading");
		if (mt_likely(ret > 0))
			ret = mt_pass_push(pass, records, (size_t)ret, err);
		else if (ret == -EAGAIN)
			ret = on_idle(pass, err);
		else if (!ret)
			return 0;
		if (ret)
			return ret;
	}
}

static int open_input(const struct mt_pass *pass, const struct mt_source_factory *input,
		      struct mt_source **source, struct mt_error *err)
{
	struct mt_block_selection selection;

	if (!input->open_selected || !mt_join_selection(pass->join, &selection))
		return input->open(input->arg, source, err);
	selection.follows_requests = pass->posted.count || pass->retired.count;
	return input->open_selected(input->arg, &selection, source, err);
}

int mt_pass_read(struct mt_pass *pass, const struct mt_source_factory *input,
		 const volatile sig_atomic_t *stop, struct mt_error *err)
{
	struct mt_source *source;
	int ret = open_input(pass, input, &source, err);

	if (ret)
		return ret;
	ret = push_all(pass, source, stop, err);
	source->close(source);
	return ret ? ret : mt_pass_finish(pass, err);
}

int mt_pass_merge(struct mt_pass *pass, const struct mt_pass *other, struct mt_error *err)
{
	const struct member *members = pass->members;
	bool possible = pass->count == other->count;
	int ret = 0;

	for (size_t i = 0; possible && i < pass->count; i++)
		possible = members[i].ops == other->members[i].ops && members[i].ops->merge;
	if (!possible)
		return mt_fail(err, ENOTSUP, "this analysis has to read all ranks together");
	for (size_t i = 0; i < pass->count && !ret; i++)
		ret = members[i].ops->merge(members[i].self, other->members[i].self, err);
	return ret;
}

const struct mt_join *mt_pass_join(const struct mt_pass *pass)
{
	return pass->join;
}

void mt_pass_free(struct mt_pass *pass)
{
	if (!pass)
		return;
	for (size_t i = pass->count; i--;) {
		const struct member *member = &pass->members[i];

		if (member->ops->release)
			member->ops->release(member->self);
		free(member->analysis);
	}
	mt_join_free(pass->join);
	free(pass);
}
