/* What the programs that use mlx5dv's own QPs share. */
#ifndef TESTS_PROGRAMS_DIRECT_H
#define TESTS_PROGRAMS_DIRECT_H

#include <infiniband/mlx5dv.h>

#include "tests/programs/lib/fixture.h"

/* Two connected RC ends, of which `a` has these MLX5DV_QP_EX_WITH_* operations. */
void fx_direct_pair(const struct fx_device *device, uint64_t operations, struct fx_end *a,
		    struct fx_end *b);

/* Starts a batch of signaled requests, which ibv_wr_complete() ends. */
struct ibv_qp_ex *fx_begin(struct ibv_qp *qp, unsigned int flags);

#define FX_DC_KEY UINT64_C(0x1122334455667788)

/* Ready to use. Of the options, which may be NULL, the CQ, depth and buffer count. */
struct fx_end fx_dc_initiator(const struct fx_device *device, const struct fx_options *options);
/* It makes an SRQ of that depth, in options.srq. */
struct fx_end fx_dc_target(const struct fx_device *device, const struct fx_options *options);
void fx_dc_target_free(struct fx_end *end);
/* One request with one SGE, aimed at to.address in place of its own. */
void fx_dc_post(const struct fx_end *from, struct ibv_ah *ah, struct fx_peer to, uint64_t key,
		const struct ibv_send_wr *wr);

#endif
