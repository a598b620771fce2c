#include "analyze/blame/blame.h"

const char *mt_blame_verdict_name(enum mt_blame_verdict verdict)
{
	static const char *const names[] = { "none", "found", "inconclusive" };

	return names[verdict];
}

const char *mt_blame_kind_name(enum mt_blame_kind kind)
{
	static const char *const names[MT_BLAME_KIND_COUNT] = {
		"slow_link", "late", "stalls", "hung", "died", "queued_behind", "slow_poll",
	};

	return names[kind];
}

const char *mt_blame_follows_name(enum mt_blame_follows follows)
{
	static const char *const names[] = { NULL, "sender", "receiver", "path" };

	return names[follows];
}
