#include "replay/plan/causes.h"

#include <unistd.h>

#include "analyze/waits/waits.h"
#include "base/outfile.h"

#define PAGE_SENDS 64
#define PAGES 512
#define FLAGS_KEPT 64

struct page {
	uint64_t index;
	bool changed;
	struct mt_request_cause sends[PAGE_SENDS];
};

struct flag {
	const void *writer;
	uint64_t sequence;
	int64_t arrived_ns;
};

/* What has reached a process since its last send. */
struct process {
	MT_VEC(struct flag) flags; /* the latest of each QP that writes to it */
	struct flag cause; /* the last write that it is known to have waited for, unless writer is
			      NULL */
	int64_t waited_ns;
};

struct mt_causes {
	int fd; /* -1 until a page has to make room */
	MT_VEC(struct process) processes;
	struct page pages[PAGES];
};

static int fail_scratch(struct mt_error *err)
{
	return mt_fail_errno(err, "cannot use the replay's scratch file in $TMPDIR");
}

static int load(struct mt_causes *causes, struct page *page, uint64_t index, struct mt_error *err)
{
	const size_t bytes = sizeof(page->sends);

	if (page->changed && causes->fd < 0)
		causes->fd = mt_scratch_file(err);
	if (page->changed && causes->fd < 0)
		return causes->fd;
	errno = ENOSPC;
	if (page->changed &&
	    pwrite(causes->fd, page->sends, bytes, (off_t)(page->index * bytes)) != (ssize_t)bytes)
		return fail_scratch(err);
	*page = (struct page){ .index = index };
	if (causes->fd >= 0 && pread(causes->fd, page->sends, bytes, (off_t)(index * bytes)) < 0)
		return fail_scratch(err);
	return 0;
}

static struct page *page_of(struct mt_causes *causes, uint64_t sequence)
{
	return &causes->pages[sequence / PAGE_SENDS % PAGES];
}

int mt_causes_get(struct mt_causes *causes, uint64_t sequence, struct mt_request_cause *cause,
		  struct mt_error *err)
{
	struct page *page = page_of(causes, sequence);
	const uint64_t index = sequence / PAGE_SENDS;
	const int ret = page->index == index ? 0 : load(causes, page, index, err);

	*cause = page->sends[sequence % PAGE_SENDS];
	return ret;
}

/* Right after mt_causes_get() of the same. */
static void put(struct mt_causes *causes, uint64_t sequence, const struct mt_request_cause *cause)
{
	page_of(causes, sequence)->sends[sequence % PAGE_SENDS] = *cause;
	page_of(causes, sequence)->changed = true;
}

int mt_causes_note_write(struct mt_causes *causes, uint64_t sequence, struct mt_flag *flag,
			 uint32_t bytes, struct mt_error *err)
{
	struct mt_request_cause write;
	const int ret = mt_causes_get(causes, sequence, &write, err);

	write.flag = flag;
	write.bytes = bytes;
	if (!ret)
		put(causes, sequence, &write);
	return ret;
}

int mt_causes_note_repaired(struct mt_causes *causes, uint64_t sequence,
			    struct mt_repaired_arrival repaired, struct mt_error *err)
{
	struct mt_request_cause send;
	const int ret = mt_causes_get(causes, sequence, &send, err);

	send.repaired = repaired;
	if (!ret)
		put(causes, sequence, &send);
	return ret;
}

static struct process *process_of(struct mt_causes *causes, const struct mt_origin *origin)
{
	return mt_vec_reserve(&causes->processes, (size_t)origin->process + 1) ?
		       &causes->processes.items[origin->process] :
		       NULL;
}

static int on_arrival(void *arg, const struct mt_origin *target, const struct mt_arrival *arrival,
		      struct mt_error *err)
{
	struct process *process = process_of(arg, target);
	struct mt_request_cause write;
	struct flag *flag = NULL;
	int ret;

	if (!process)
		return mt_fail_memory(err);
	if (arrival->bytes >= MT_DATA_BYTES_MIN)
		return 0;
	ret = mt_causes_get(arg, arrival->sequence, &write, err);
	if (ret || !write.flag)
		return ret;
	for (size_t i = 0; i < process->flags.count && !flag; i++)
		flag = process->flags.items[i].writer == write.flag ? &process->flags.items[i] :
								      NULL;
	if (!flag && process->flags.count == FLAGS_KEPT)
		return 0;
	if (!flag)
		flag = mt_vec_push(&process->flags);
	if (!flag)
		return mt_fail_memory(err);
	*flag = (struct flag){ write.flag, arrival->sequence, arrival->latest_ns };
	return 0;
}

/* Puts a write at the head of a send's list. */
static int await_flag(struct mt_causes *causes, const struct flag *flag, int64_t waited_ns,
		      uint64_t *first, struct mt_error *err)
{
	struct mt_request_cause write;
	const int ret = mt_causes_get(causes, flag->sequence, &write, err);

	/* A flag only counts up, and a later write shows that this one has come. */
	if (ret || (write.flag->count && flag->sequence <= write.flag->last_sequence))
		return ret;
	write.flag->last_sequence = flag->sequence;
	write.flag->largest_bytes = MT_MAX(write.flag->largest_bytes, write.bytes);
	write.number = ++write.flag->count;
	write.arrived_ns = flag->arrived_ns;
	write.waited_ns = waited_ns;
	write.next_awaited = *first;
	*first = flag->sequence + 1;
	put(causes, flag->sequence, &write);
	return 0;
}

/*
 * A process that waited for one peer's flag is taken to have needed the other peers' that came
 * before it, as a tree's node needs all its children. One that did not wait may have been given
 * flags far ahead of need, and holding it to those would make a repaired link look slow.
 */
static int settle_send(struct mt_causes *causes, const struct process *process, uint64_t sequence,
		       struct mt_error *err)
{
	struct mt_request_cause send;
	uint64_t first = 0;
	int ret = await_flag(causes, &process->cause, process->waited_ns, &first, err);

	for (size_t i = 0; !ret && i < process->flags.count; i++) {
		const struct flag *flag = &process->flags.items[i];

		if (flag->writer != process->cause.writer &&
		    flag->arrived_ns <= process->cause.arrived_ns)
			ret = await_flag(causes, flag, process->waited_ns, &first, err);
	}
	if (!ret)
		ret = mt_causes_get(causes, sequence, &send, err);
	if (ret)
		return ret;
	send.first_awaited = first;
	put(causes, sequence, &send);
	return 0;
}

/*
 * The software device shows a message later than its time says, by as long as copying takes. That
 * is not the program's own time, and the replay pays for it again.
 */
static bool is_device_lag(const struct mt_wait *wait)
{
	return wait->prompt && wait->origin->flags & MT_SIMULATED;
}

static int note_prompt_poll(struct mt_causes *causes, uint64_t sequence, struct mt_error *err)
{
	struct mt_request_cause request;
	const int ret = mt_causes_get(causes, sequence, &request, err);

	request.seen_when_polled = true;
	if (!ret)
		put(causes, sequence, &request);
	return ret;
}

static int on_wait(void *arg, const struct mt_wait *wait, struct mt_error *err)
{
	struct process *process = process_of(arg, wait->origin);
	struct mt_request_cause write = { 0 };
	int ret = 0;

	if (!process)
		return mt_fail_memory(err);
	process->waited_ns += wait->waited_ns;
	if (wait->cause == MT_CAUSE_WRITE &&
	    (!process->cause.writer || process->cause.sequence != wait->cause_sequence))
		ret = mt_causes_get(arg, wait->cause_sequence, &write, err);
	if (!ret && write.flag)
		process->cause =
			(struct flag){ write.flag, wait->cause_sequence,
				       wait->at_ns - (is_device_lag(wait) ? 0 : wait->own_ns) };
	if (!ret && wait->action == MT_ACTION_POLL && is_device_lag(wait))
		return note_prompt_poll(arg, wait->sequence, err);
	if (ret || wait->action != MT_ACTION_SEND)
		return ret;
	if (process->cause.writer)
		ret = settle_send(arg, process, wait->sequence, err);
	process->cause.writer = NULL;
	process->flags.count = 0;
	process->waited_ns = 0;
	return ret;
}

int mt_causes_new(struct mt_pass *pass, struct mt_causes **causes, struct mt_error *err)
{
	struct mt_analysis *waits;
	int ret;

	*causes = calloc(1, sizeof(**causes));
	if (!*causes)
		return mt_fail_memory(err);
	(*causes)->fd = -1;
	ret = mt_pass_add(pass, &mt_waits_analysis, NULL, &waits, err);
	return ret ? ret :
		     mt_waits_listen(waits,
				     &(struct mt_wait_listener){ .acted = on_wait,
								 .arrived = on_arrival,
								 .arg = *causes },
				     err);
}

void mt_causes_free(struct mt_causes *causes)
{
	if (!causes)
		return;
	if (causes->fd >= 0)
		close(causes->fd);
	for (size_t i = 0; i < causes->processes.capacity; i++)
		free(causes->processes.items[i].flags.items);
	free(causes->processes.items);
	free(causes);
}
