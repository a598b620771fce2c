#include "replay/peer/credits.h"

/* One host's dealings with one receive queue. */
struct account {
	struct account *next_sender;
	uint32_t queue, host;
	uint64_t taken, granted, told;
	bool sends, owns;
};

struct mt_credit_queue {
	struct account *senders;
	uint64_t posted, granted, total;
	uint32_t window;
};

struct mt_credit_host {
	MT_VEC(struct account) accounts; /* by its share's receive queue */
	bool has_untold;
};

bool mt_credits_add_host(struct mt_credits *credits, const struct mt_layout *plan,
			 const struct mt_share *share)
{
	struct mt_credit_host *host = mt_vec_push(&credits->hosts);

	if (!host || !mt_vec_reserve(&credits->queues, plan->rqs.count) ||
	    !mt_vec_reserve(&host->accounts, share->rqs.count))
		return false;
	host->accounts.count = share->rqs.count;
	for (uint32_t i = 0; i < share->rqs.count; i++) {
		const struct mt_replay_rq *rq = &share->layout.rqs.items[i];
		struct mt_credit_queue *queue = &credits->queues.items[share->rqs.items[i]];
		struct account *account = &host->accounts.items[i];

		account->queue = share->rqs.items[i];
		account->host = (uint32_t)credits->hosts.count - 1;
		if (!mt_rq_needs_credits(plan, rq))
			continue;
		queue->posted = rq->depth;
		queue->total = rq->receives * plan->params.loops;
		queue->window = mt_rq_window(rq);
		account->owns = mt_side_is_here(&share->layout, rq->side);
		account->sends = share->sends_to.items[i];
		if (!account->sends)
			continue;
		account->granted = account->told = queue->window;
		queue->granted += queue->window;
		account->next_sender = queue->senders;
		queue->senders = account;
	}
	return true;
}

size_t mt_credits_rq_count(const struct mt_credits *credits, uint32_t host)
{
	return credits->hosts.items[host].accounts.count;
}

/* A sender that is idle holds no more than its window, so the others always get theirs. */
static void grant(struct mt_credits *credits, struct mt_credit_queue *queue)
{
	for (struct account *sender = queue->senders; sender; sender = sender->next_sender) {
		const uint64_t unused = sender->granted - MT_MIN(sender->taken, sender->granted);
		const uint64_t more = MT_MIN(queue->window - MT_MIN(unused, queue->window),
					     queue->posted - MT_MIN(queue->granted, queue->posted));

		queue->granted += more;
		sender->granted =
			queue->posted >= queue->total ? UINT64_MAX : sender->granted + more;
		credits->hosts.items[sender->host].has_untold |= sender->granted != sender->told;
	}
}

void mt_credits_hear(struct mt_credits *credits, uint32_t host, const struct mt_status *status)
{
	for (uint32_t i = 0; i < status->credit_count; i++) {
		const struct mt_credit *credit = &status->credits[i];
		struct account *account = &credits->hosts.items[host].accounts.items[credit->rq];
		struct mt_credit_queue *queue = &credits->queues.items[account->queue];

		if (credit->kind == MT_CREDIT_POSTED && account->owns)
			queue->posted = MT_MAX(queue->posted, credit->count);
		else if (credit->kind == MT_CREDIT_TAKEN && account->sends)
			account->taken = credit->count;
		grant(credits, queue);
	}
}

void mt_credits_tell(struct mt_credits *credits, uint32_t index, struct mt_status *status)
{
	struct mt_credit_host *host = &credits->hosts.items[index];

	status->credit_count = 0;
	for (uint32_t i = 0; host->has_untold && i < host->accounts.count; i++) {
		struct account *account = &host->accounts.items[i];

		if (account->granted == account->told)
			continue;
		if (status->credit_count == MT_CREDITS_MAX)
			return;
		account->told = account->granted;
		status->credits[status->credit_count++] =
			(struct mt_credit){ i, MT_CREDIT_GRANTED, account->granted };
	}
	host->has_untold = false;
}

void mt_credits_free(struct mt_credits *credits)
{
	for (size_t i = 0; i < credits->hosts.count; i++)
		free(credits->hosts.items[i].accounts.items);
	free(credits->hosts.items);
	free(credits->queues.items);
}
