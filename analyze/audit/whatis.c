#include "analyze/audit/whatis.h"

#include <inttypes.h>

#include "analyze/audit/region.h"
#include "base/units.h"

struct state {
	struct mt_analysis analysis;
	struct mt_whatis gathered, result;
};

static int start(void *self, struct mt_error *err)
{
	struct state *state = self;

	state->gathered.subject = *(const uint64_t *)state->analysis.arg;
	state->gathered.stacks = mt_stacks_new();
	return state->gathered.stacks ? 0 : mt_fail_memory(err);
}

static void release(void *self)
{
	mt_stacks_free(((struct state *)self)->gathered.stacks);
}

/* NULL unless the region, which may be NULL, is among those that are kept. */
static struct mt_whatis_life *find_life(struct mt_whatis *whatis, const struct mt_region *region)
{
	for (uint32_t i = 0; region && i < whatis->life_count; i++)
		if (whatis->lives[i].region.serial == region->serial)
			return &whatis->lives[i];
	return NULL;
}

/* The MR that a key in the request stood for, at the end that owns the memory. */
static struct mt_whatis_life *life_of_key(struct state *state, const struct mt_request *request,
					  const struct mt_queue *owner, uint32_t key)
{
	return find_life(&state->gathered,
			 mt_join_region_at(state->analysis.join, owner->origin, key,
					   request->queue->origin, request->post_ns));
}

static struct mt_whatis_life *add_life(struct mt_whatis *whatis)
{
	const uint32_t middle = MT_WHATIS_LIVES_MAX / 2;
	struct mt_whatis_life *life;

	whatis->all_lives++;
	if (whatis->life_count == MT_WHATIS_LIVES_MAX)
		memmove(&whatis->lives[middle], &whatis->lives[middle + 1],
			(--whatis->life_count - middle) * sizeof(*life));
	life = &whatis->lives[whatis->life_count++];
	memset(life, 0, sizeof(*life));
	return life;
}

static int on_entry(void *self, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_whatis *whatis = &((struct state *)self)->gathered;
	struct mt_whatis_life *life = find_life(whatis, entry->freed_region);
	const struct mt_region *region = entry->region;
	struct mt_overrun overrun;
	bool by_key;

	if (entry->record->kind == MT_MODULE)
		return mt_stacks_add_module(whatis->stacks, entry->record, err);
	if (life && entry->event == MT_DESTROY)
		life->region = *entry->freed_region;
	if (!region)
		return 0;
	overrun = mt_region_overrun(&region->attr, whatis->subject, 1);
	by_key = whatis->subject == region->attr.lkey || whatis->subject == region->attr.rkey;
	/* UCX makes an alias start at a multiple of 2 GiB, far before the memory that it maps. */
	if (!by_key && (region->attr.indirect || overrun.before_bytes || overrun.past_bytes))
		return 0;
	life = add_life(whatis);
	life->by_key = by_key;
	life->region = *region;
	return 0;
}

bool mt_whatis_after_free(const struct mt_whatis_life *life, const struct mt_request_ref *request)
{
	return life && mt_region_freed_by(&life->region, request->origin, request->post_ns);
}

static void add_use(struct mt_whatis *whatis, struct mt_whatis_life *life,
		    const struct mt_request *request)
{
	struct mt_whatis_uses *uses = life ? &life->uses : &whatis->others;
	const bool failed = mt_request_failed(request) && request->status != MT_STATUS_FLUSH;
	struct mt_request_ref ref;
	bool after_free;

	mt_request_ref_take(&ref, request);
	after_free = mt_whatis_after_free(life, &ref);
	uses->failed += failed;
	uses->after_free += after_free;
	if (uses->count++ < MT_WHATIS_EDGE) {
		uses->kept[uses->kept_count++] = ref;
	} else if ((failed || after_free) && uses->suspect_count < MT_WHATIS_EDGE) {
		uses->suspect_count++;
		uses->kept[uses->kept_count++] = ref;
	} else {
		uses->latest[uses->latest_count++ % MT_WHATIS_EDGE] = ref;
	}
}

static bool names_subject(const struct mt_whatis *whatis, uint64_t addr, uint64_t length,
			  uint32_t key)
{
	return whatis->subject == key || whatis->subject - addr < length;
}

static int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct mt_whatis *whatis = &((struct state *)self)->gathered;
	const struct mt_work *work = &request->work;
	struct mt_whatis_life *local = NULL, *remote = NULL;
	struct mt_sge sges[MT_SGE_MAX];
	const struct mt_queue *peer;
	bool used = false;
	uint32_t count;

	(void)err;
	if (!request->posting || request->outcome == MT_ABORTED)
		return 0;
	count = mt_request_sges(request, sges);
	for (uint32_t i = 0; i < count && !used; i++) {
		used = names_subject(whatis, sges[i].addr, sges[i].length, sges[i].lkey);
		if (used) {
			local = life_of_key(self, request, request->queue, sges[i].lkey);
			add_use(whatis, local, request);
		}
	}
	if (!(work->traits & MT_WQE_HAS_REMOTE) ||
	    !names_subject(whatis, work->remote_addr, work->length, work->rkey))
		return 0;
	peer = mt_recorded_peer(request->connection);
	if (peer)
		remote = life_of_key(self, request, peer, work->rkey);
	if (!used || remote != local)
		add_use(whatis, remote, request);
	return 0;
}

static int by_sequence(const void *a, const void *b)
{
	const struct mt_request_ref *first = a, *second = b;

	return (first->sequence > second->sequence) - (first->sequence < second->sequence);
}

static void finish_uses(struct mt_whatis_uses *uses)
{
	for (uint64_t i = 0; i < MT_MIN(uses->latest_count, MT_WHATIS_EDGE); i++)
		uses->kept[uses->kept_count++] = uses->latest[i];
	qsort(uses->kept, uses->kept_count, sizeof(uses->kept[0]), by_sequence);
}

static void tell_headline(struct mt_whatis *whatis)
{
	struct mt_text *text = &whatis->headline;
	const struct mt_whatis_life *life = &whatis->lives[0];
	const struct mt_mr_data *mr = &life->region.attr;

	mt_text_append(text, "0x%" PRIx64, whatis->subject);
	if (!whatis->all_lives) {
		mt_text_append(text,
			       " is not the key of any MR in this input, nor an address in one");
		if (!whatis->others.count)
			mt_text_append(text, ", and no request names it");
	} else if (whatis->all_lives > 1) {
		mt_text_append(text, " belongs to %s MRs", mt_show_count(whatis->all_lives).text);
	} else if (life->by_key) {
		mt_text_append(text, " is the %s of ",
			       mr->lkey == mr->rkey	   ? "lkey and rkey" :
			       mr->lkey == whatis->subject ? "lkey" :
							     "rkey");
		mt_append_region(text, mr, (uint32_t)whatis->subject);
	} else {
		mt_text_append(text, " is %" PRIu64 " bytes into ",
			       whatis->subject - (whatis->subject < mr->addr ? 0 : mr->addr));
		mt_append_region(text, mr, mr->lkey);
	}
	mt_text_append(text, ".");
}

static int update(void *self, struct mt_error *err)
{
	struct state *state = self;
	struct mt_whatis *whatis = &state->result;

	(void)err;
	*whatis = state->gathered;
	for (uint32_t i = 0; i < whatis->life_count; i++) {
		struct mt_whatis_life *life = &whatis->lives[i];
		const struct mt_region *region = &life->region;

		mt_stacks_name(whatis->stacks, region->origin, &region->attr.site,
			       &life->registered);
		mt_stacks_name(whatis->stacks, region->origin, &region->freed_site, &life->freed);
		finish_uses(&life->uses);
	}
	finish_uses(&whatis->others);
	tell_headline(whatis);
	if (whatis->all_lives > whatis->life_count)
		mt_text_list_add(&whatis->limits, "Only the first and the last %u MRs are shown.",
				 MT_WHATIS_LIVES_MAX / 2);
	if (mt_join_gaps(state->analysis.join))
		mt_text_list_add(&whatis->limits,
				 "The input has gaps, so part of the story may be missing.");
	mt_stacks_tell_unnamed(whatis->stacks, &whatis->limits);
	return 0;
}

const struct mt_analysis_ops mt_whatis_analysis = {
	.state_bytes = sizeof(struct state),
	.start = start,
	.entry = on_entry,
	.retired = on_retired,
	.update = update,
	.release = release,
};

const struct mt_whatis *mt_whatis_result(const struct mt_analysis *analysis)
{
	return &((const struct state *)analysis)->result;
}
