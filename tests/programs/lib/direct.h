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

#endif
