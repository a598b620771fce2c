/* Uses all of the installed library, and prints every row of a trace of the software device. */
#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <mlx5trace.h>
#include <stdio.h>
#include <string.h>

static int print(const struct mlx5trace_row *row, void *arg)
{
	const enum mlx5trace_records *records = arg;
	char text[4096];

	for (size_t i = 0; mlx5trace_column_name(*records, i); i++) {
		const char *column = mlx5trace_column_name(*records, i);
		const int ret = mlx5trace_get_text(row, column, text, sizeof(text));

		assert(ret == (text[0] ? 0 : -ENODATA));
		printf("%s=%s\t", column, text);
	}
	putchar('\n');
	return 0;
}

static int check_cqe(const struct mlx5trace_row *row, void *arg)
{
	char text[15];
	uint64_t number;
	int64_t ns;

	(void)arg;
	assert(!mlx5trace_get_u64(row, "qpn", &number) && number == 0x1234);
	assert(!mlx5trace_get_i64(row, "wqe_counter", &ns) && ns == 7);
	assert(!mlx5trace_get_u64(row, "vendor_syndrome", &number) && number == 0x88);
	assert(!mlx5trace_get_text(row, "status", text, 15) && !strcmp(text, "REM_ACCESS_ERR"));
	assert(mlx5trace_get_text(row, "status", text, 14) == -ERANGE && !text[0]);
	assert(mlx5trace_get_text(row, "raw", text, 15) == -ERANGE);
	assert(mlx5trace_get_u64(row, "status", &number) == -EINVAL);
	assert(mlx5trace_get_i64(row, "time_ns", &ns) == -ENODATA);
	assert(mlx5trace_get_u64(row, "colour", &number) == -ENOENT);
	return 42;
}

static int stop(const struct mlx5trace_row *row, void *calls)
{
	(void)row;
	return ++*(int *)calls == 3 ? 99 : 0;
}

int main(int argc, char **argv)
{
	/* Bytes 54 to 63 of mlx5_err_cqe. */
	static const unsigned char ending[] = { 0x88, 0x13, 0x08, 0, 0x12, 0x34, 0, 7, 0, 0xd0 };
	static enum mlx5trace_records kinds[] = { MLX5TRACE_CQES, MLX5TRACE_WQES,
						  MLX5TRACE_REQUESTS };
	const char *paths[] = { argv[argc - 1], "no-such-file" };
	unsigned char cqe[128] = { 0 };
	struct mlx5trace_input *input;
	struct mlx5trace_error error;
	int calls = 0;

	memcpy(cqe + sizeof(cqe) - sizeof(ending), ending, sizeof(ending));
	assert(mlx5trace_decode_cqe(cqe, 128, check_cqe, NULL, NULL) == 42);
	assert(mlx5trace_decode_cqe(cqe + 64, 64, check_cqe, NULL, NULL) == 42);
	assert(mlx5trace_decode_cqe(cqe, 63, check_cqe, NULL, &error) == -EINVAL);
	assert(strstr(error.text, "not 63"));
	assert(mlx5trace_open(paths + 1, 1, &input, &error) == -ENOENT);
	assert(strstr(error.text, paths[1]));

	assert(!mlx5trace_open(paths, 1, &input, NULL));
	assert(mlx5trace_for_each(input, MLX5TRACE_WQES, stop, &calls, NULL) == 99 && calls == 3);
	for (size_t i = 0; i < 3; i++)
		assert(!mlx5trace_for_each(input, kinds[i], print, &kinds[i], NULL));
	assert(mlx5trace_simulated(input) && !mlx5trace_losses(input));
	mlx5trace_close(input);
	fprintf(stderr, "mlx5trace %s\n", mlx5trace_version());
	return 0;
}
