#include "analyze/audit/whatis.h"

#include <inttypes.h>

#include "analyze/audit/region.h"
#include "base/units.h"

int mt_story_new(uint64_t subject, struct mt_story **story, struct mt_error *err)
{
	struct mt_story *made = calloc(1, sizeof(*made));

	if (made)
		made->stacks = mt_stacks_new();
	if (!made || !made->stacks) {
		free(made);
		return mt_fail_memory(err);
	}
	made->subject = subject;
	*story = made;
	return 0;
}

void mt_story_free(struct mt_story *story)
{
	if (story)
		mt_stacks_free(story->stacks);
	free(story);
}

/* The latest MR with that key that had been registered by then, or NULL. */
static struct mt_story_life *find_life(struct mt_story *story, const struct mt_origin *origin,
				       uint32_t key, int64_t by_ns)
{
	for (uint32_t i = story->life_count; i--;) {
		const struct mt_region *region = &story->lives[i].region;

		if (region->origin == origin && region->registered_ns <= by_ns &&
		    (region->attr.lkey == key || region->attr.rkey == key))
			return &story->lives[i];
	}
	return NULL;
}

static struct mt_story_life *add_life(struct mt_story *story)
{
	const uint32_t middle = MT_STORY_LIVES_MAX / 2;
	struct mt_story_life *life;

	story->all_lives++;
	if (story->life_count == MT_STORY_LIVES_MAX)
		memmove(&story->lives[middle], &story->lives[middle + 1],
			(--story->life_count - middle) * sizeof(*life));
	life = &story->lives[story->life_count++];
	memset(life, 0, sizeof(*life));
	return life;
}

int mt_story_entry(struct mt_story *story, const struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	struct mt_story_life *life;
	struct mt_overrun overrun;
	struct mt_mr_data mr;
	bool by_key;

	if (record->kind == MT_MODULE)
		return mt_stacks_add_module(story->stacks, record, err);
	if (record->kind != MT_MR)
		return 0;
	mt_record_get(record, &mr, sizeof(mr));
	life = find_life(story, record->origin, record->number, INT64_MAX);
	if (life && !life->region.freed) {
		if (mr.site.event == MT_DESTROY) {
			life->region.freed = true;
			life->region.freed_site = mr.site;
			life->region.freed_ns = entry->at_ns;
			life->region.freed_tid = record->tid;
		}
		if (mr.site.event != MT_MODIFY)
			return 0;
	}
	overrun = mt_region_overrun(&mr, story->subject, 1);
	by_key = story->subject == mr.lkey || story->subject == mr.rkey;
	if (mr.site.event == MT_DESTROY ||
	    (!by_key && (overrun.before_bytes || overrun.past_bytes)))
		return 0;
	life = add_life(story);
	life->by_key = by_key;
	life->region = (struct mt_region){
		.origin = record->origin,
		.attr = mr,
		.registered_ns = entry->at_ns,
		.freed_ns = MT_NO_TIME,
		.registered_tid = record->tid,
	};
	return 0;
}

bool mt_story_after_free(const struct mt_story_life *life, const struct mt_brief *request)
{
	return life && life->region.freed && life->region.freed_ns != MT_NO_TIME &&
	       life->region.freed_ns <= request->post_ns &&
	       mt_same_clock(life->region.origin, request->origin);
}

static void add_use(struct mt_story *story, struct mt_story_life *life,
		    const struct mt_request *request)
{
	struct mt_story_uses *uses = life ? &life->uses : &story->others;
	const bool failed = mt_request_failed(request) && request->status != MT_STATUS_FLUSH;
	struct mt_brief brief;
	bool after_free;

	mt_brief_take(&brief, request);
	after_free = mt_story_after_free(life, &brief);
	uses->failed += failed;
	uses->after_free += after_free;
	if (uses->count++ < MT_STORY_EDGE) {
		uses->kept[uses->kept_count++] = brief;
	} else if ((failed || after_free) && uses->suspect_count < MT_STORY_EDGE) {
		uses->suspect_count++;
		uses->kept[uses->kept_count++] = brief;
	} else {
		uses->latest[uses->latest_count++ % MT_STORY_EDGE] = brief;
	}
}

static bool names_subject(const struct mt_story *story, uint64_t addr, uint64_t length,
			  uint32_t key)
{
	return story->subject == key || story->subject - addr < length;
}

void mt_story_retired(struct mt_story *story, const struct mt_join *join,
		      const struct mt_request *request)
{
	const struct mt_work *work = &request->work;
	const int64_t by_ns = request->post_ns == MT_NO_TIME ? INT64_MAX : request->post_ns;
	struct mt_story_life *local = NULL, *remote = NULL;
	struct mt_sge sges[MT_SGE_MAX];
	const struct mt_queue *peer;
	bool used = false;
	uint32_t count;

	if (!request->posting || request->outcome == MT_ABORTED)
		return;
	count = mt_request_sges(request, sges);
	for (uint32_t i = 0; i < count && !used; i++) {
		used = names_subject(story, sges[i].addr, sges[i].length, sges[i].lkey);
		if (used) {
			local = find_life(story, request->queue->origin, sges[i].lkey, by_ns);
			add_use(story, local, request);
		}
	}
	if (!(work->traits & MT_WQE_HAS_REMOTE) ||
	    !names_subject(story, work->remote_addr, work->length, work->rkey))
		return;
	peer = mt_join_peer(join, request->queue);
	if (peer)
		remote = find_life(story, peer->origin, work->rkey,
				   mt_same_clock(peer->origin, request->queue->origin) ? by_ns :
											 INT64_MAX);
	if (!used || remote != local)
		add_use(story, remote, request);
}

static int by_sequence(const void *a, const void *b)
{
	const struct mt_brief *first = a, *second = b;

	return (first->sequence > second->sequence) - (first->sequence < second->sequence);
}

static void finish_uses(struct mt_story_uses *uses)
{
	for (uint64_t i = 0; i < MT_MIN(uses->latest_count, MT_STORY_EDGE); i++)
		uses->kept[uses->kept_count++] = uses->latest[i];
	qsort(uses->kept, uses->kept_count, sizeof(uses->kept[0]), by_sequence);
}

static void tell_headline(struct mt_story *story)
{
	struct mt_sentence *text = &story->headline;
	const struct mt_story_life *life = &story->lives[0];
	const struct mt_mr_data *mr = &life->region.attr;

	mt_say(text, "0x%" PRIx64, story->subject);
	if (!story->all_lives) {
		mt_say(text, " is not the key of any MR in this input, nor an address in one");
		if (!story->others.count)
			mt_say(text, ", and no request names it");
	} else if (story->all_lives > 1) {
		mt_say(text, " belongs to %s MRs", mt_show_count(story->all_lives).text);
	} else if (life->by_key) {
		mt_say(text, " is the %s of ",
		       mr->lkey == mr->rkey	  ? "lkey and rkey" :
		       mr->lkey == story->subject ? "lkey" :
						    "rkey");
		mt_say_region(text, mr, (uint32_t)story->subject);
	} else {
		mt_say(text, " is %" PRIu64 " bytes into ",
		       story->subject - (story->subject < mr->addr ? 0 : mr->addr));
		mt_say_region(text, mr, mr->lkey);
	}
	mt_say(text, ".");
}

void mt_story_finish(struct mt_story *story, const struct mt_join *join)
{
	for (uint32_t i = 0; i < story->life_count; i++) {
		struct mt_story_life *life = &story->lives[i];
		const struct mt_region *region = &life->region;

		mt_stacks_name(story->stacks, region->origin, &region->attr.site,
			       &life->registered);
		mt_stacks_name(story->stacks, region->origin, &region->freed_site, &life->freed);
		finish_uses(&life->uses);
	}
	finish_uses(&story->others);
	tell_headline(story);
	if (story->all_lives > story->life_count)
		mt_tell(&story->limits, "Only the first and the last %u MRs are shown.",
			MT_STORY_LIVES_MAX / 2);
	if (mt_join_gaps(join))
		mt_tell(&story->limits, "The input has gaps, so part of the story may be missing.");
	mt_stacks_tell_unnamed(story->stacks, &story->limits);
}
