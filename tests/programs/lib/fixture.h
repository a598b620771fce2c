/*
 * A small kit for the verbs programs that tests run. Whatever goes wrong ends the program with a
 * message and status 1, so a program reads as the calls that it is about.
 */
#ifndef TESTS_PROGRAMS_FIXTURE_H
#define TESTS_PROGRAMS_FIXTURE_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FX_QKEY 0x11111111
#define FX_GRH_BYTES 40
#define FX_ALL_ACCESS \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
	 IBV_ACCESS_REMOTE_ATOMIC)

#define CHECK(condition) ((condition) ? (void)0 : fx_fail(__FILE__, __LINE__, #condition))
#define CHECK_EQ(found, expected) \
	fx_check_equal(__FILE__, __LINE__, #found, (uint64_t)(found), (uint64_t)(expected))

_Noreturn void fx_fail(const char *file, int line, const char *what);
void fx_check_equal(const char *file, int line, const char *what, uint64_t found,
		    uint64_t expected);

struct fx_device {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_ah_attr address; /* of its own port 1, for InfiniBand or RoCE */
	enum ibv_mtu mtu;
};

/* Zero is a working default everywhere. */
struct fx_options {
	enum ibv_qp_type type; /* RC */
	uint32_t depth; /* of both queues: 64 */
	uint32_t sges; /* 4 */
	uint32_t inline_bytes; /* 64 */
	uint64_t send_ops; /* IBV_QP_EX_WITH_*, for ibv_qp_to_qp_ex() */
	struct ibv_pd *pd; /* the device's */
	struct ibv_cq *cq; /* one of the QP's own, for both queues */
	struct ibv_srq *srq;
	size_t buffer_bytes; /* 64 KiB */
	bool signal_all;
	bool no_remote_access;
	bool impatient; /* one retry of about 1 ms, where otherwise a QP waits for its peer */
};

/* A QP with its CQ, and a zeroed buffer that is registered with every right. */
struct fx_end {
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	struct ibv_mr *mr; /* set it to NULL after deregistering it yourself */
	uint8_t *buffer;
	struct ibv_ah *ah; /* UD */
	struct fx_peer {
		uint32_t qpn;
		uint32_t rkey;
		uint64_t address;
	} peer;
	struct fx_options options;
};

/* The first device, or the one that the variable FX_DEVICE names. */
struct fx_device fx_open(void);
struct fx_device fx_open_named(const char *name);
void fx_close(struct fx_device *device);

/* A zeroed, page-aligned buffer at mr->addr. */
struct ibv_mr *fx_mr(struct ibv_pd *pd, size_t bytes, unsigned int access);
void fx_mr_free(struct ibv_mr *mr);

/* An end in the INIT state. `options` may be NULL. */
struct fx_end fx_end(const struct fx_device *device, const struct fx_options *options);
void fx_end_free(struct fx_end *end);

/* What the other end needs to know, also in another process. */
struct fx_peer fx_describe(const struct fx_end *end);

/* From RESET to INIT, and from INIT to RTS. */
void fx_init(struct fx_end *end);
void fx_connect(const struct fx_device *device, struct fx_end *end, struct fx_peer peer);

/* Two ends, connected to each other. */
void fx_pair(const struct fx_device *device, const struct fx_options *options, struct fx_end *a,
	     struct fx_end *b);
void fx_pair_free(struct fx_end *a, struct fx_end *b);

struct ibv_sge fx_sge(const struct fx_end *end, size_t offset, uint32_t length);

/* A signaled request with one SGE, aimed at the peer and the start of its buffer. */
struct ibv_send_wr fx_wr(const struct fx_end *end, enum ibv_wr_opcode opcode, struct ibv_sge *sge);
void fx_post(const struct fx_end *end, struct ibv_send_wr *wr);

/* Both use the start of the end's buffer. fx_recv posts to the SRQ if there is one. */
void fx_send(const struct fx_end *end, enum ibv_wr_opcode opcode, uint32_t length, uint64_t wr_id);
void fx_recv(const struct fx_end *end, uint32_t length, uint64_t wr_id);

/* The next completion, which must come within a minute; and the same with its status checked. */
struct ibv_wc fx_poll(struct ibv_cq *cq);
struct ibv_wc fx_expect(struct ibv_cq *cq, enum ibv_wc_status status);

/* The next asynchronous event, within a minute, already acknowledged. */
struct ibv_async_event fx_async_event(struct ibv_context *context);
void fx_await_readable(int fd);

enum ibv_qp_state fx_state(struct ibv_qp *qp);
void fx_set_state(struct ibv_qp *qp, enum ibv_qp_state state);
uint64_t fx_now_ns(void);

struct fx_case {
	const char *name; /* NULL ends a table */
	void (*run)(struct fx_device *device);
};

/* clang-format off */
#define FX_CASE(function) { #function, function }
/* clang-format on */

/* Runs the cases that the arguments name, or all, each with the device opened for it. */
int fx_main(const struct fx_case *cases, int argc, char **argv);

#endif
