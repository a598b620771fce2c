/*
 * The least of a fixed number of keys that keep changing, as in a merge. Unlike a heap's, its path
 * for a change is known beforehand, so it has no branch to mispredict.
 */
#ifndef MT_BASE_TOURNAMENT_H
#define MT_BASE_TOURNAMENT_H

#include <stdlib.h>

#include "base/util.h"

/* What an entrant has while it takes no part. */
#define MT_NO_KEY (~(__uint128_t)0)

/* Release with free(tournament.nodes). */
struct mt_tournament {
	__uint128_t *nodes; /* node n is the lesser of 2n and 2n + 1, and the entrants come last */
	size_t entrants;
};

/* All start with MT_NO_KEY. False when out of memory. */
static inline bool mt_tournament_init(struct mt_tournament *tournament, size_t entrants)
{
	const size_t bytes = 2 * (entrants + 1) * sizeof(*tournament->nodes);

	*tournament = (struct mt_tournament){ malloc(bytes), entrants };
	if (tournament->nodes)
		memset(tournament->nodes, 0xff, bytes);
	return tournament->nodes;
}

static inline __uint128_t mt_lesser_key(__uint128_t a, __uint128_t b)
{
	return b < a ? b : a;
}

static inline void mt_tournament_set(struct mt_tournament *tournament, size_t entrant,
				     __uint128_t key)
{
	__uint128_t *nodes = tournament->nodes;
	size_t at = tournament->entrants + entrant;

	for (; at > 1; at /= 2) {
		nodes[at] = key;
		key = mt_lesser_key(key, nodes[at ^ 1]);
	}
	nodes[1] = key;
}

static inline __uint128_t mt_tournament_least(const struct mt_tournament *tournament)
{
	return tournament->nodes[1];
}

/* The least among a group of entrants, one of so many. groups is a power of two, and not more. */
static inline __uint128_t mt_tournament_least_near(const struct mt_tournament *tournament,
						   size_t entrant, size_t groups)
{
	const size_t at = tournament->entrants + entrant;

	return tournament->nodes[at >> (__builtin_clzll(groups) - __builtin_clzll(at))];
}

static inline __uint128_t mt_tournament_least_of_others(const struct mt_tournament *tournament,
							size_t entrant)
{
	__uint128_t least = MT_NO_KEY;

	for (size_t at = tournament->entrants + entrant; at > 1; at /= 2)
		least = mt_lesser_key(least, tournament->nodes[at ^ 1]);
	return least;
}

#endif
