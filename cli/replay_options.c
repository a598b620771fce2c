#include "cli/replay_options.h"

#include "base/units.h"
#include "cli/output.h"
#include "cli/preload.h"
#include "cli/reading.h"
#include "hw/flow_label.h"

#define LISTENER_MEMORY_BYTES (2 * MT_MEMORY_DEFAULT)
#define RANK_QUEUE_BYTES (UINT64_C(1) << 30)
#define LISTENER_DISK_BYTES (UINT64_C(4) << 30)

struct cli_replay_settings cli_replay = {
	.plan = { .speed = 1,
		  .loops = 1,
		  .nic_count = 1,
		  .nic_names = cli_replay.device_names,
		  .max_gap_ns = MT_NO_GAP_LIMIT },
	.device = { .gid_index = MT_NONE },
	.session = { .timeout_ns = 10 * MT_NS_PER_S, .caps.disk_bytes = LISTENER_DISK_BYTES },
	.gpu = CLI_NO_GPU,
	.responder_gpu = CLI_NO_GPU,
	.peers = 1,
	.numa = MT_NUMA_OF_NIC,
};

static const char *const dc_names[] = { "recorded", "off", NULL };
static int dc_choice;

static int parse_address(const struct cli_option *option, const char *text, struct mt_error *err)
{
	if (option->target == &cli_replay.connect && cli_replay.connect)
		return mt_fail(err, EINVAL,
			       "--connect is given twice; for more than two hosts, use --per-rank");
	*(const char **)option->target = text;
	return mt_address_parse(
		text, option->target == &cli_replay.rendezvous ? MT_RENDEZVOUS_PORT : MT_PEER_PORT,
		&cli_replay.address, err);
}

static int parse_devices(const struct cli_option *option, const char *text, struct mt_error *err)
{
	static char names[MT_NICS_MAX][IBV_SYSFS_NAME_MAX];
	uint32_t *count = option->target;

	for (*count = 0;; text++) {
		const size_t length = strcspn(text, ",");

		if (!length || length >= sizeof(names[0]) || *count == MT_NICS_MAX)
			return mt_fail(err, EINVAL, "expected up to %u devices, as mlx5_0,mlx5_1",
				       MT_NICS_MAX);
		mt_copy_text(names[*count], length + 1, text);
		cli_replay.device_names[*count] = names[*count];
		++*count;
		text += length;
		if (!*text)
			return 0;
	}
}

static int parse_override(const struct cli_option *option, const char *text, struct mt_error *err)
{
	struct mt_override *override = option->target;
	struct cli_option number = *option;

	number.target = &override->value;
	override->given = true;
	return cli_u32(&number, text, err);
}

static int parse_numa(const struct cli_option *option, const char *text, struct mt_error *err)
{
	int32_t *numa = option->target;
	uint64_t node;

	if (!strcmp(text, "nic") || !strcmp(text, "off"))
		*numa = !strcmp(text, "nic") ? MT_NUMA_OF_NIC : MT_NUMA_OFF;
	else if (mt_parse_u64(text, &node) && node < MT_NUMA_NODES_MAX)
		*numa = (int32_t)node;
	else
		return mt_fail(err, EINVAL, "expected the number of a node, nic or off");
	return 0;
}

const struct cli_option cli_replay_options[] = {
	{ .name = "device",
	  .letter = 'd',
	  .value = "DEVICE,...",
	  .parse = parse_devices,
	  .target = &cli_replay.plan.nic_count,
	  .help = "the RDMA device; with several, the trace's NICs are spread over them [the first with an active port]" },
	{ .name = "port",
	  .value = "N",
	  .parse = cli_u32,
	  .target = &cli_replay.device.port,
	  .min = 1,
	  .max = UINT8_MAX,
	  .help = "its port [the first that is active]" },
	{ .name = "gid-index",
	  .value = "N",
	  .parse = cli_u32,
	  .target = &cli_replay.device.gid_index,
	  .max = UINT8_MAX,
	  .help = "its GID [on RoCE, version 2 over IPv4 if there is one]" },
	{ .name = "pkey-index",
	  .is_later = true,
	  .value = "N",
	  .parse = parse_override,
	  .target = &cli_replay.device.pkey_index,
	  .max = UINT16_MAX,
	  .help = "its P_Key [the recorded one, if the port has it; else 0]" },
	{ .name = "sl",
	  .is_later = true,
	  .value = "N",
	  .parse = parse_override,
	  .target = &cli_replay.plan.overrides.service_level,
	  .max = 15,
	  .help = "the service level of every QP [as recorded]" },
	{ .name = "tclass",
	  .is_later = true,
	  .value = "N",
	  .parse = parse_override,
	  .target = &cli_replay.plan.overrides.traffic_class,
	  .max = UINT8_MAX,
	  .help = "their traffic class, which is 4 times the DSCP [as recorded]" },
	{ .name = "flow-label",
	  .is_later = true,
	  .value = "N",
	  .parse = parse_override,
	  .target = &cli_replay.plan.overrides.flow_label,
	  .max = MT_FLOW_LABEL_MAX,
	  .help = "their flow label; 0 leaves it to the kernel [as recorded]" },
	{ .name = "ece",
	  .is_later = true,
	  .value = "N",
	  .parse = parse_override,
	  .target = &cli_replay.plan.overrides.ece,
	  .max = UINT32_MAX,
	  .help = "their ECE options; 0 for none [as recorded]" },
	{ .name = "out-of-order",
	  .is_later = true,
	  .parse = cli_choice,
	  .target = &cli_replay.plan.overrides.out_of_order,
	  .choices = mt_switch_names,
	  .help = "out-of-order placement of data, on RC [recorded]" },
	{ .name = "dc",
	  .is_later = true,
	  .parse = cli_choice,
	  .target = &dc_choice,
	  .choices = dc_names,
	  .help = "off sends DC requests on RC, as where the device has no DC [recorded]" },
	{ .name = "cqe-size",
	  .is_later = true,
	  .parse = cli_choice,
	  .target = &cli_replay.plan.overrides.cqe_size,
	  .choices = mt_cqe_size_names,
	  .help = "the bytes of a CQE [recorded]" },
	{ .name = "relaxed-ordering",
	  .is_later = true,
	  .parse = cli_choice,
	  .target = &cli_replay.plan.overrides.relaxed_ordering,
	  .choices = mt_switch_names,
	  .help = "PCIe relaxed ordering for the buffers [recorded, and on if the input does not say]" },
	{ .name = "numa",
	  .is_later = true,
	  .value = "NODE|nic|off",
	  .parse = parse_numa,
	  .target = &cli_replay.numa,
	  .help = "the NUMA node of the threads and buffers [nic]" },
	{ .name = "mode",
	  .parse = cli_choice,
	  .target = &cli_replay.plan.mode,
	  .choices = mt_mode_names,
	  .help = "what decides when a request is posted [timed]" },
	{ .name = "speed",
	  .value = "X",
	  .parse = cli_double,
	  .target = &cli_replay.plan.speed,
	  .min = MT_SPEED_MIN,
	  .max = MT_SPEED_MAX,
	  .help = "divide the recorded times, or think times, by X [1]" },
	{ .name = "max-gap",
	  .value = "TIME",
	  .parse = cli_time,
	  .target = &cli_replay.plan.max_gap_ns,
	  .help = "shorten any longer stretch without a post to TIME, as 10ms" },
	{ .name = "loop",
	  .value = "N",
	  .parse = cli_u32,
	  .target = &cli_replay.plan.loops,
	  .min = 1,
	  .max = MT_LOOPS_MAX,
	  .help = "replay it N times [1]" },
	{ .name = "threads",
	  .value = "N",
	  .parse = cli_u32,
	  .target = &cli_replay.session.threads,
	  .min = 1,
	  .help = "post from at most N threads [one for each core]" },
	{ .name = "memory",
	  .value = "SIZE",
	  .parse = cli_size,
	  .target = &cli_replay.plan.memory_bytes,
	  .min = MT_MEMORY_MIN,
	  .max = 0x1p46,
	  .help = "the most for buffers [1G, or what the largest message needs]; on a listener, for buffers and queues [2G]" },
	{ .name = "verify",
	  .parse = cli_flag,
	  .target = &cli_replay.plan.verify,
	  .help = "send a pattern, and check what arrives" },
	{ .name = "dry-run",
	  .parse = cli_flag,
	  .target = &cli_replay.dry_run,
	  .help = "print the plan and stop; needs no device" },
	{ .name = "timeout",
	  .value = "TIME",
	  .parse = cli_time,
	  .target = &cli_replay.session.timeout_ns,
	  .min = 2e8,
	  .max = 1e15,
	  .help = "give up when nothing completes, or the peer is silent, for TIME [10s]" },
	{ .name = "cuda",
	  .value = "GPU",
	  .parse = cli_u64,
	  .target = &cli_replay.gpu,
	  .max = 0x1p63,
	  .help = "use this GPU for the buffers that were in a GPU, or for all if none is known" },
	{ .name = "peer-cuda",
	  .value = "GPU",
	  .parse = cli_u64,
	  .target = &cli_replay.responder_gpu,
	  .max = 0x1p63,
	  .help = "the same for the looped-back responder" },
	{ .name = "cuda-register",
	  .parse = cli_choice,
	  .target = &cli_replay.session.endpoint.registration,
	  .choices = mt_registration_names,
	  .help = "how GPU memory is registered [auto: by Data Direct, else dma-buf, else nvidia-peermem]" },
	{ .name = "cuda-sync",
	  .parse = cli_flag,
	  .target = &cli_replay.cuda_sync,
	  .help = "wait for the GPU after each driver call" },
	{ .name = "listen",
	  .value = "ADDRESS",
	  .parse = parse_address,
	  .target = &cli_replay.listen,
	  .help = "be the other host of a replay, at HOST[:PORT] [port " MT_PEER_PORT
		  "]; needs no INPUT" },
	{ .name = "connect",
	  .value = "ADDRESS",
	  .parse = parse_address,
	  .target = &cli_replay.connect,
	  .help = "replay against the host that listens there" },
	{ .name = "per-rank",
	  .is_later = true,
	  .parse = cli_flag,
	  .target = &cli_replay.per_rank,
	  .help = "play each rank in a process of its own: those that a launcher started, or else on this host" },
	{ .name = "rendezvous",
	  .is_later = true,
	  .value = "ADDRESS",
	  .parse = parse_address,
	  .target = &cli_replay.rendezvous,
	  .help = "where rank 0 listens for the others [$MASTER_ADDR, or 127.0.0.1; port " MT_RENDEZVOUS_PORT
		  "]" },
	{ .name = "token",
	  .value = "TEXT",
	  .parse = cli_string,
	  .target = &cli_replay.session.token,
	  .help = "a secret that both hosts, or all ranks, must give [$" CLI_TOKEN_VARIABLE "]" },
	{ .name = "peers",
	  .value = "N",
	  .parse = cli_u32,
	  .target = &cli_replay.peers,
	  .help = "how many connections a listener takes, one after another; 0 for no limit [1]" },
	{ .name = "disk",
	  .value = "SIZE",
	  .parse = cli_size,
	  .target = &cli_replay.session.caps.disk_bytes,
	  .help = "the most scratch space that a listener or a rank gives the requests that it is sent [4G]" },
	{ NULL },
};

/* An option, and another that it needs or cannot have. */
static const struct rule {
	const char *option, *other, *why;
	bool needs;
} rules[] = {
	{ "sim", "device", "the software device is the only one there is under --sim", false },
	{ "listen", "connect", "a host is one end or the other", false },
	{ "listen", "dry-run", "a listener gets its plan from the peer", false },
	{ "output", "dry-run", "a dry run posts nothing to record", false },
	{ "peer-cuda", "listen", "give each host its own --cuda", false },
	{ "peer-cuda", "connect", "give each host its own --cuda", false },
	{ "peers", "listen", NULL, true },
	{ "per-rank", "listen", "ranks meet at --rendezvous", false },
	{ "per-rank", "connect", "ranks meet at --rendezvous", false },
	{ "peer-cuda", "per-rank", "give each rank its own --cuda", false },
	{ "rendezvous", "per-rank", NULL, true },
};

static int check_rules(struct mt_error *err)
{
	const bool on_gpu = cli_replay.gpu != CLI_NO_GPU || cli_replay.responder_gpu != CLI_NO_GPU;

	for (size_t i = 0; i < MT_COUNT(rules); i++) {
		const struct rule *rule = &rules[i];

		if (!cli_given(rule->option) || cli_given(rule->other) == rule->needs)
			continue;
		if (rule->needs)
			return mt_fail(err, EINVAL, "--%s needs --%s", rule->option, rule->other);
		return mt_fail(err, EINVAL, "--%s and --%s do not go together: %s", rule->option,
			       rule->other, rule->why);
	}
	if (!on_gpu && (cli_replay.cuda_sync || cli_given("cuda-register")))
		return mt_fail(err, EINVAL, "--cuda-%s needs --cuda or --peer-cuda",
			       cli_replay.cuda_sync ? "sync" : "register");
	if (cli_given("token") && cli_replay.plan.hosting == MT_LOOPED_BACK)
		return mt_fail(err, EINVAL, "--token needs --listen, --connect or --per-rank");
	if (cli_given("disk") && !cli_replay.listen && !cli_replay.per_rank)
		return mt_fail(err, EINVAL, "--disk needs --listen or --per-rank");
	if (cli_replay.plan.verify && cli_replay.plan.nic_count > 1)
		return mt_fail(err, EINVAL, "--verify takes one device at a time");
	if (cli_output.path && !strcmp(cli_output.path, "-"))
		return mt_fail(err, EINVAL,
			       "the grade goes to standard output, so -o needs a file");
	return 0;
}

static int settle_ranks(struct mt_error *err)
{
	const char *master = getenv("MASTER_ADDR");
	struct mt_caps *caps = &cli_replay.session.caps;
	int ret = cli_find_rank(&cli_replay.rank, &cli_replay.address, err);

	/* Every rank has the same --memory as rank 0, to which it is the most for one NIC's
	 * buffers. */
	caps->memory_bytes *= cli_replay.plan.nic_count;
	caps->spare_bytes = RANK_QUEUE_BYTES;
	cli_replay.plan.hosts = cli_replay.rank.hosts;
	if (ret || cli_replay.rendezvous || cli_replay.rank.is_child)
		return ret;
	if (!cli_replay.rank.hosts)
		return mt_address_parse("127.0.0.1", "0", &cli_replay.address, err);
	ret = mt_address_parse(master && *master ? master : "127.0.0.1", MT_RENDEZVOUS_PORT,
			       &cli_replay.address, err);
	return ret ? mt_fail(err, -ret, "MASTER_ADDR: %s", err->text) : 0;
}

bool cli_replay_has_plan(void)
{
	return !cli_replay.listen && !cli_replay.rank.host && !cli_replay.rank.is_child;
}

/* This command line may be run again under the recorder, which would store the token in a trace. */
static int move_token_to_environment(const char *token, struct mt_error *err)
{
	char **kept = cli_argv;

	if (setenv(CLI_TOKEN_VARIABLE, token, 1))
		return mt_fail_memory(err);
	for (char **word = cli_argv; *word; word++) {
		const char *equals = strchr(*word, '=');

		/* The value is a word of its own, or the end of the option's. */
		if (word[1] == token)
			word++;
		else if (!equals || equals + 1 != token)
			*kept++ = *word;
	}
	*kept = NULL;
	return 0;
}

int cli_replay_settle(int operands, struct mt_error *err)
{
	struct mt_replay_config *session = &cli_replay.session;
	const char *variable = getenv(CLI_TOKEN_VARIABLE);
	int ret;

	cli_time_receives_by_completion();
	cli_replay.plan.join = *cli_join_options();
	cli_replay.plan.hosting = cli_replay.per_rank			  ? MT_PER_RANK :
				  cli_replay.listen || cli_replay.connect ? MT_TWO_HOSTS :
									    MT_LOOPED_BACK;
	cli_replay.plan.dc_as_rc = dc_choice;
	session->overrides = cli_replay.plan.overrides;
	session->caps.whose = cli_replay.per_rank ? "this rank's" : "the listener's";
	session->caps.memory_bytes =
		cli_replay.plan.memory_bytes ? cli_replay.plan.memory_bytes : LISTENER_MEMORY_BYTES;
	if (!session->token && variable && *variable)
		session->token = variable;
	if (session->token && (!*session->token || strlen(session->token) > MT_TOKEN_BYTES_MAX))
		return mt_fail(err, EINVAL, "a token has from 1 to %d bytes", MT_TOKEN_BYTES_MAX);
	ret = check_rules(err);
	if (!ret && cli_given("token"))
		ret = move_token_to_environment(session->token, err);
	if (!ret && cli_replay.per_rank)
		ret = settle_ranks(err);
	if (!ret && !operands && cli_replay_has_plan())
		return mt_fail(err, EINVAL,
			       "replay needs an INPUT, or --listen; see 'mlx5trace replay --help'");
	return ret;
}
