/* libmlx5trace: read traces, text logs and packet captures. See libmlx5trace(3). */
#ifndef MLX5TRACE_H
#define MLX5TRACE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/*
 * A function that returns int gives 0 or a negative errno. One that takes an error puts the reason
 * there, unless it is NULL. The library never prints or exits. Use a handle from one thread at a
 * time.
 */
struct mlx5trace_error {
	char text[1024];
};

/* The release of the library in use, as "0.1.0". */
const char *mlx5trace_version(void);

/* Files that are read as one. */
struct mlx5trace_input;

/* Each path is a file of any kind that the mlx5trace command reads, a directory, or "-". */
int mlx5trace_open(const char *const *paths, size_t count, struct mlx5trace_input **input,
		   struct mlx5trace_error *error);
/* The rate of the NIC's clock, for a log, which does not state it. */
void mlx5trace_set_clock_khz(struct mlx5trace_input *input, uint64_t khz);
/* input may be NULL. */
void mlx5trace_close(struct mlx5trace_input *input);

/* As `mlx5trace decode --records`. */
enum mlx5trace_records {
	MLX5TRACE_CQES,
	MLX5TRACE_WQES,
	MLX5TRACE_REQUESTS,
};

/* One CQE, WQE or request. It is valid only during the call that is given it. */
struct mlx5trace_row;

/* Returns 0 to go on. Any other value ends the walk, and is its result. */
typedef int mlx5trace_visitor(const struct mlx5trace_row *row, void *arg);

/* Walks the whole input, in memory that does not grow with it. It may be called again. */
int mlx5trace_for_each(struct mlx5trace_input *input, enum mlx5trace_records records,
		       mlx5trace_visitor *visit, void *arg, struct mlx5trace_error *error);

/* After a walk: at how many places entries were dropped, damaged or not seen. */
uint64_t mlx5trace_losses(const struct mlx5trace_input *input);
/* After a walk: 1 if some entry is the software device's, whose times are not a NIC's; else 0. */
int mlx5trace_simulated(const struct mlx5trace_input *input);

/* Visits one CQE of 64 or 128 bytes, as the device wrote it. */
int mlx5trace_decode_cqe(const void *bytes, size_t size, mlx5trace_visitor *visit, void *arg,
			 struct mlx5trace_error *error);

/* The name of the nth column, from 0, or NULL past the last. */
const char *mlx5trace_column_name(enum mlx5trace_records records, size_t nth);

/*
 * A field, by the name of its column. -ENOENT: there is no such column. -ENODATA: the field is not
 * valid in this row. -EINVAL: it is not a number. -ERANGE: it does not fit. Times may be negative.
 */
int mlx5trace_get_u64(const struct mlx5trace_row *row, const char *column, uint64_t *value);
int mlx5trace_get_i64(const struct mlx5trace_row *row, const char *column, int64_t *value);
/* Any field, as `mlx5trace decode` writes it, but not escaped. text is empty after a failure. */
int mlx5trace_get_text(const struct mlx5trace_row *row, const char *column, char *text,
		       size_t size);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
