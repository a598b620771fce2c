#include <infiniband/verbs.h>
#include <sys/socket.h>
#include <unistd.h>

#include "replay/peer/protocol.h"
#include "replay/peer/socket.h"
#include "tests/unit/lib/planning.h"
#include "tests/unit/lib/unit.h"

#define STEPS_MAX 16

static const struct mt_caps roomy = { UINT64_C(1) << 30, 0, UINT64_C(1) << 20, "its" };
static struct mt_channel near = { .timeout_ns = MT_NS_PER_S }, far = { .timeout_ns = MT_NS_PER_S };
static struct mt_error err;
static struct mt_plan plan;
/* What a connector says, up to the end of its plan. */
static uint8_t said[4096];
static size_t said_bytes;

static void connect_channels(void)
{
	int fds[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
	near.fd = fds[0];
	far.fd = fds[1];
	near.broken = far.broken = false;
}

static void close_channels(void)
{
	mt_channel_close(&near, NULL);
	mt_channel_close(&far, NULL);
}

static int say_a_plan(void **state)
{
	static const struct call calls[] = {
		{ POSTS, 1, .opcode = IBV_WR_SEND, .bytes = 10 },
		{ COMPLETES, 1, .at_ns = 5000 },
		{ RECEIVES, 1, .at_ns = 50000, .bytes = 20 },
		{ RECEIVES, 1, .at_ns = 90000, .bytes = 30 },
	};
	const struct mt_plan_options options = { .mode = MT_DEPENDENT, .hosting = MT_TWO_HOSTS };
	struct mt_share share;

	(void)state;
	assert_int_equal(planning_plan(calls, MT_COUNT(calls), options, &plan, &err), 0);
	connect_channels();
	for (int i = 0; i < 2; i++)
		assert_int_equal(mt_channel_send(&far, MT_FRAME_ACCEPT, NULL, 0, &err), 0);
	assert_int_equal(mt_protocol_greet(&near, "secret", &err), 0);
	assert_true(mt_share_make(&share, &plan.layout, 1));
	assert_int_equal(mt_protocol_send_plan(&near, &share, &plan.scripts, &err), 0);
	mt_share_free(&share);
	said_bytes = (size_t)read(far.fd, said, sizeof(said));
	close_channels();
	return 0;
}

static int forget(void **state)
{
	(void)state;
	mt_plan_free(&plan);
	return 0;
}

/* Plays the listener to so much of what was said. Gives how many steps it got, or an error. */
static int hear(size_t bytes, const char *token, const struct mt_caps *caps, struct mt_step *steps)
{
	struct mt_scripts scripts = { 0 };
	struct mt_layout layout = { 0 };
	int ret;

	connect_channels();
	assert_int_equal(write(near.fd, said, bytes), bytes);
	shutdown(near.fd, SHUT_WR);
	ret = mt_protocol_admit(&far, token, &err);
	if (!ret)
		ret = mt_protocol_receive_plan(&far, caps, &layout, &scripts, &err);
	if (!ret && scripts.count)
		ret = (int)planning_steps(scripts.of_lane[0], steps, STEPS_MAX);
	for (int i = 0; i < ret; i++) {
		assert_true(steps[i].end < layout.ends.count);
		if (steps[i].kind <= MT_STEP_SCATTER)
			assert_true(steps[i].local + steps[i].bytes <=
					    mt_side_of(&layout, steps[i].end)->arena_bytes &&
				    mt_layout_buffer_bytes(&layout) <= caps->memory_bytes);
	}
	mt_scripts_free(&scripts);
	mt_layout_free(&layout);
	close_channels();
	return ret;
}

static void the_listener_gets_its_sides_steps(void **state)
{
	struct mt_step sent[STEPS_MAX], heard[STEPS_MAX];

	(void)state;
	assert_int_equal(planning_steps(plan.scripts.of_lane[1], sent, STEPS_MAX), 3);
	assert_int_equal(hear(said_bytes, "secret", &roomy, heard), 3);
	/* A host's own ends come first in its share. */
	for (size_t i = 0; i < 3; i++) {
		sent[i].end = 0;
		sent[i].to = sent[i].kind == MT_STEP_POST;
	}
	assert_memory_equal(heard, sent, 3 * sizeof(*sent));
}

static void the_token_and_the_caps_are_kept(void **state)
{
	const struct mt_caps little_memory = { 4096, 0, 4096, "its" },
			     no_disk = { roomy.memory_bytes, 0, 0, "its" };
	struct mt_step heard[STEPS_MAX];

	(void)state;
	assert_int_equal(hear(said_bytes, NULL, &roomy, heard), 3);
	assert_int_equal(hear(said_bytes, "secre", &roomy, heard), -EACCES);
	assert_int_equal(hear(said_bytes, "secrets", &roomy, heard), -EACCES);
	assert_int_equal(hear(said_bytes, NULL, &little_memory, heard), -ENOMEM);
	assert_int_equal(hear(said_bytes, NULL, &no_disk, heard), -EFBIG);
}

static void a_cut_at_any_byte_is_a_closed_connection(void **state)
{
	struct mt_step heard[STEPS_MAX];

	(void)state;
	for (size_t bytes = 0; bytes < said_bytes; bytes++)
		assert_int_equal(hear(bytes, NULL, &roomy, heard), -EPIPE);
}

static void a_change_to_any_byte_is_refused_or_harmless(void **state)
{
	struct mt_step heard[STEPS_MAX];
	size_t refused = 0;

	(void)state;
	for (size_t at = 0; at < said_bytes; at++) {
		said[at] ^= 0x81;
		refused += hear(said_bytes, "secret", &roomy, heard) < 0;
		said[at] ^= 0x81;
	}
	assert_true(refused > said_bytes / 2);
}

static void a_grade_crosses_with_its_percentiles(void **state)
{
	struct mt_grade sent = { .counters.requests = 7,
				 .finish = MT_FAULTED,
				 .why.text = "a reason" };
	struct mt_grade heard = { 0 };
	struct mt_status status;

	(void)state;
	for (uint64_t ns = 1; ns <= 200; ns++)
		assert_true(mt_hist_add(&sent.lateness_ns, ns));
	connect_channels();
	assert_int_equal(mt_protocol_send_done(&near, &sent, &err), 0);
	assert_int_equal(mt_protocol_receive_news(&far, 0, &status, &heard, &err), MT_NEWS_DONE);
	close_channels();
	assert_int_equal(heard.counters.requests, 7);
	assert_int_equal(heard.finish, MT_FAULTED);
	assert_non_null(strstr(heard.why.text, "a reason"));
	assert_int_equal(mt_hist_percentile(&heard.lateness_ns, 90), 180);
	mt_grade_free(&sent);
	mt_grade_free(&heard);
}

static void addresses(void **state)
{
	static const char *const good[][3] = { { "node7", "node7", "18520" },
					       { "192.0.2.1:0", "192.0.2.1", "0" },
					       { "[::1]:99", "::1", "99" },
					       { "[::1]", "::1", "18520" },
					       { "::1", "::1", "18520" } };
	static const char *const bad[] = {
		"", ":99", "99", "a:", "a:65536", "a:b", "[::1", "[::1]9"
	};
	struct mt_address address;

	(void)state;
	for (size_t i = 0; i < MT_COUNT(good); i++) {
		assert_int_equal(mt_address_parse(good[i][0], MT_PEER_PORT, &address, &err), 0);
		assert_string_equal(address.host, good[i][1]);
		assert_string_equal(address.port, good[i][2]);
	}
	for (size_t i = 0; i < MT_COUNT(bad); i++)
		assert_int_equal(mt_address_parse(bad[i], MT_PEER_PORT, &address, &err), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_listener_gets_its_sides_steps),
		cmocka_unit_test(the_token_and_the_caps_are_kept),
		cmocka_unit_test(a_cut_at_any_byte_is_a_closed_connection),
		cmocka_unit_test(a_change_to_any_byte_is_refused_or_harmless),
		cmocka_unit_test(a_grade_crosses_with_its_percentiles),
		cmocka_unit_test(addresses),
	};

	return cmocka_run_group_tests(tests, say_a_plan, forget);
}
