#include "tests/unit/lib/model_run.h"

#include <infiniband/verbs.h>
#include <stdio.h>

#include "analyze/stats/analysis.h"

#define START_NS UINT64_C(1700000000000000000)
#define START_TICKS 1000000
#define PEER_OFFSET 0x100000

struct player {
	struct model_run run;
	struct mt_pass *pass;
	const struct mt_origin *origin;
	uint64_t now_ns;
};

static void check(int ret, const struct mt_error *err)
{
	if (ret) {
		fprintf(stderr, "%s\n", err->text);
		abort();
	}
}

static void push(const struct player *player, struct mt_record record, const void *data,
		 size_t size)
{
	struct mt_error err;

	record.origin = player->origin;
	record.host_ns += START_NS + player->now_ns;
	record.flags |= MT_HAS_HOST_TIME | MT_HAS_WR_ID;
	mt_record_set(&record, data, size);
	check(mt_pass_push(player->pass, &record, 1, &err), &err);
}

static void push_counter(const struct player *player, enum mt_topic topic, uint64_t value)
{
	struct mt_info_data info = { .topic = topic, .name = "port_xmit_discards" };

	snprintf(info.value, sizeof(info.value), "%llu", (unsigned long long)value);
	/* As two processes on one port would. */
	for (int i = 0; i < 2; i++)
		push(player, (struct mt_record){ .kind = MT_INFO, .number = 1 }, &info,
		     sizeof(info));
}

static void push_qp(const struct player *player, uint32_t qpn, uint32_t peer_qpn)
{
	const struct mt_qp_data qp = { .site.event = MT_CREATE,
				       .type = MT_QP_RC,
				       .srqn = MT_NO_NUMBER,
				       .peer_qpn = peer_qpn };

	push(player, (struct mt_record){ .kind = MT_QP, .number = qpn }, &qp, sizeof(qp));
}

static void push_objects(const struct player *player)
{
	const struct model_run *run = &player->run;
	const struct mt_loss_data loss = { .entries = run->dropped, .cause = MT_LOSS_DROPPED };
	struct mt_device_data device = { .clock_khz = 1000000 };

	mt_copy_text(device.firmware, sizeof(device.firmware),
		     run->firmware ? run->firmware : "1.0");
	push(player, (struct mt_record){ .kind = MT_DEVICE }, &device, sizeof(device));
	if (run->replay_mode) {
		struct mt_info_data info = { .topic = MT_INFO_SETTING, .name = "replay_mode" };

		mt_copy_text(info.value, sizeof(info.value), run->replay_mode);
		push(player, (struct mt_record){ .kind = MT_INFO }, &info, sizeof(info));
	}
	if (run->dropped)
		push(player, (struct mt_record){ .kind = MT_LOSS }, &loss, sizeof(loss));
	push_counter(player, MT_INFO_COUNTER_BEFORE, 70);
	for (uint32_t qpn = run->first_qpn; qpn < run->first_qpn + run->qps; qpn++) {
		if (run->sent || !run->received)
			push_qp(player, qpn, qpn + PEER_OFFSET);
		if (run->received)
			push_qp(player, qpn + PEER_OFFSET, qpn);
	}
}

static void push_completion(const struct player *player, struct mt_wc_data wc, uint32_t nth,
			    uint64_t nic_ns)
{
	const struct mt_record record = { .kind = MT_VERBS_WC,
					  .wr_id = player->run.marks | nth,
					  .host_ns = nic_ns + player->run.poll_ns };

	if (!player->run.no_clock)
		wc.timestamp = START_TICKS + player->now_ns + nic_ns;
	push(player, record, &wc, sizeof(wc));
}

static void push_send(const struct player *player, uint32_t nth, uint32_t bytes, uint64_t nic_ns)
{
	const struct model_run *run = &player->run;
	const uint32_t qpn = run->first_qpn + nth % run->qps, in_qp = nth / run->qps + 1;
	const bool signaled = in_qp % run->signal_every == 0;
	const struct mt_wr_data wr = {
		.opcode = run->sent ? IBV_WR_SEND :
			  run->read ? IBV_WR_RDMA_READ :
				      IBV_WR_RDMA_WRITE,
		.send_flags =
			(signaled ? IBV_SEND_SIGNALED : 0) | (run->inlined ? IBV_SEND_INLINE : 0),
		.length = bytes,
		.sge_count = !run->inlined,
	};
	const struct mt_record record = {
		.kind = MT_VERBS_SEND,
		.number = qpn,
		.wr_id = run->marks | nth,
		.flags = MT_BATCH_KNOWN | (in_qp % run->batch ? 0 : MT_BATCH_END),
	};
	const struct mt_wc_data wc = { .qpn = qpn,
				       .status = nth + 1 == run->fail_at ? IBV_WC_REM_ACCESS_ERR :
									   0 };

	if (nth >= run->unseen_posts)
		push(player, record, &wr, sizeof(wr));
	if (signaled)
		push_completion(player, wc, nth, nic_ns);
}

static void push_sample(const struct player *player)
{
	const struct model_run *run = &player->run;
	const struct mt_clock_data clock = {
		.ticks = START_TICKS + player->now_ns - (uint64_t)run->clock_bias_ns,
		.khz = 1000000,
		.error_ns = run->clock_error_ns ? run->clock_error_ns : 20,
	};

	if (!run->no_clock && !run->no_samples)
		push(player, (struct mt_record){ .kind = MT_CLOCK }, &clock, sizeof(clock));
}

static void play_request(struct player *player, uint32_t nth)
{
	const struct model_run *run = &player->run;
	const uint64_t chance = mt_mix64(run->reversed ? run->requests - nth : nth + 1);
	const bool large = run->large_every && nth % run->large_every == 0;
	const uint32_t bytes =
		run->bytes * (large ? 100 : 1) + (uint32_t)(chance % (run->size_spread + 1));
	const uint64_t stall_ns =
		run->stall_every && (nth + (run->stall_every + 1) / 2) % run->stall_every <=
					    run->stall_more ?
			run->stall_ns :
			0;
	const uint64_t nic_ns =
		(large ? run->large_ns : run->nic_ns) + (chance >> 20) % (run->nic_spread_ns + 1) +
		MT_MIN(nth, run->backlog) * run->period_ns + (run->stall_in_nic ? stall_ns : 0);
	const struct mt_wc_data receipt = { .opcode = IBV_WC_RECV,
					    .byte_len = bytes,
					    .qpn = run->first_qpn + nth % run->qps + PEER_OFFSET };

	if (nth % 100 == 0)
		push_sample(player);
	if (run->sent || !run->received)
		push_send(player, nth, bytes, nic_ns);
	if (run->received)
		push_completion(player, receipt, nth, nic_ns);
	if (nth >= run->backlog)
		player->now_ns += run->period_ns + stall_ns;
}

static struct model_run with_defaults(struct model_run run)
{
	run.requests = run.requests ? run.requests : 1000;
	run.qps = MT_MAX(run.qps, 1);
	run.first_qpn = run.first_qpn ? run.first_qpn : 0x100;
	run.bytes = run.bytes ? run.bytes : 4096;
	run.signal_every = MT_MAX(run.signal_every, 1);
	run.batch = MT_MAX(run.batch, 1);
	run.period_ns = run.period_ns ? run.period_ns : 10000;
	run.nic_ns = run.nic_ns ? run.nic_ns : 4000;
	run.poll_ns = run.poll_ns ? run.poll_ns : 300;
	return run;
}

struct mt_summary *model_summary(struct model_run run)
{
	const struct mt_origin origin = { .host = "node1",
					  .device = "mlx5_0",
					  .run = 1,
					  .rank = MT_NO_RANK,
					  .flags = (run.simulated ? MT_SIMULATED : 0) |
						   (run.replay_mode ? MT_REPLAYED : 0),
					  .method = MT_BY_RINGS };
	struct player player = { .run = with_defaults(run), .origin = &origin };
	struct mt_summary *summary;
	struct mt_analysis *stats;
	struct mt_stats_options options = { .to_compare = true };
	struct mt_error err;

	check(mt_pass_new(NULL, &player.pass, &err), &err);
	check(mt_pass_add(player.pass, &mt_stats_analysis, &options, &stats, &err), &err);
	push_objects(&player);
	for (uint32_t nth = 0; nth < player.run.requests; nth++)
		play_request(&player, nth);
	push_counter(&player, MT_INFO_COUNTER_AFTER, 70 + run.discards);
	check(mt_pass_finish(player.pass, &err), &err);
	summary = mt_stats_take(stats);
	mt_pass_free(player.pass);
	return summary;
}
