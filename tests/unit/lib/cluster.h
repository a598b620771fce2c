/* Made-up hosts, each with a clock of its own, whose verbs calls are pushed into a join. */
#ifndef TESTS_UNIT_CLUSTER_H
#define TESTS_UNIT_CLUSTER_H

#include "decode/pass.h"

struct node {
	struct mt_pass *pass;
	const struct mt_origin *origin;
	int64_t offset_ns; /* what its clock is ahead by */
	uint32_t lid;
	uint32_t generation; /* of the queues in its records */
};

struct node node_new(struct mt_pass *pass, struct mt_origins *origins, const char *host,
		     int64_t offset_ns);
/* Times are true ones. Each fails the test if the join does. */
void node_push(const struct node *node, uint8_t kind, uint32_t number, int64_t at_ns,
	       const void *data, size_t size);
/* Makes an RC QP of that number on both. */
void node_connect(const struct node *a, const struct node *b, uint32_t qpn);
/* A signaled send, and its completion with that status. */
void node_send(const struct node *node, uint32_t qpn, uint32_t bytes, int64_t post_ns,
	       int64_t poll_ns, uint32_t status);
void node_receive(const struct node *node, uint32_t qpn, uint32_t bytes, int64_t poll_ns);

#endif
