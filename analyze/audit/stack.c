#include "analyze/audit/stack.h"

#include <inttypes.h>

#include "analyze/audit/binary.h"

#define OPEN_BINARIES_MAX 64
#define MODULES_PER_PROCESS_MAX 1024
#define UNNAMED_TOLD_MAX 3

/* A path and build id, shared by all the processes that mapped it. */
struct file {
	struct mt_module_data module;
	struct mt_binary *binary;
	const char *why_unnamed;
	bool tried;
};

struct mapping {
	uint64_t start, end, bias;
	struct file *file;
};

struct process {
	MT_VEC(struct mapping) mappings;
};

struct mt_stacks {
	MT_VEC(struct process) processes; /* by the origin's process; only capacity is used */
	struct mt_map files;
	uint32_t open_binaries;
};

struct mt_stacks *mt_stacks_new(void)
{
	return calloc(1, sizeof(struct mt_stacks));
}

static void free_file(void *value)
{
	struct file *file = value;

	mt_binary_close(file->binary);
	free(file);
}

void mt_stacks_free(struct mt_stacks *stacks)
{
	if (!stacks)
		return;
	for (size_t i = 0; i < stacks->processes.capacity; i++)
		free(stacks->processes.items[i].mappings.items);
	free(stacks->processes.items);
	mt_map_free(&stacks->files, free_file);
	free(stacks);
}

static struct file *intern_file(struct mt_stacks *stacks, const struct mt_module_data *module)
{
	const uint64_t path = mt_hash(module->path, strlen(module->path), 0);
	const uint64_t build = mt_hash(module->build_id, sizeof(module->build_id), 0);
	struct file *file = mt_map_get(&stacks->files, path, build);

	if (file)
		return file;
	file = calloc(1, sizeof(*file));
	if (!file || !mt_map_put(&stacks->files, path, build, file)) {
		free(file);
		return NULL;
	}
	file->module = *module;
	return file;
}

static const struct mapping *find_mapping(const struct mt_stacks *stacks,
					  const struct mt_origin *origin, uint64_t address)
{
	const struct process *process;

	if (origin->process >= stacks->processes.capacity)
		return NULL;
	process = &stacks->processes.items[origin->process];
	/* The latest first: a library may have taken the place of one that was closed. */
	for (size_t i = process->mappings.count; i--;) {
		const struct mapping *mapping = &process->mappings.items[i];

		if (address >= mapping->start && address < mapping->end)
			return mapping;
	}
	return NULL;
}

int mt_stacks_add_module(struct mt_stacks *stacks, const struct mt_record *record,
			 struct mt_error *err)
{
	const struct mapping *known;
	struct mt_module_data module;
	struct process *process;
	struct mapping *mapping;
	struct file *file;

	mt_record_get(record, &module, sizeof(module));
	if (!mt_vec_reserve(&stacks->processes, (size_t)record->origin->process + 1))
		return mt_fail_memory(err);
	process = &stacks->processes.items[record->origin->process];
	if (process->mappings.count == MODULES_PER_PROCESS_MAX)
		return 0;
	file = intern_file(stacks, &module);
	if (!file)
		return mt_fail_memory(err);
	known = find_mapping(stacks, record->origin, module.start);
	if (known && known->file == file && known->bias == module.bias && known->end == module.end)
		return 0;
	mapping = mt_vec_push(&process->mappings);
	if (!mapping)
		return mt_fail_memory(err);
	*mapping = (struct mapping){ module.start, module.end, module.bias, file };
	return 0;
}

static bool is_verbs_library(const struct mapping *mapping)
{
	static const char *const prefixes[] = { "libibverbs.so", "libmlx5.so",	 "libmlx5-rdmav",
						"libmlx5trace-", "librdmacm.so", "librxe-rdmav" };

	for (size_t i = 0; mapping && i < MT_COUNT(prefixes); i++)
		if (!strncmp(basename(mapping->file->module.path), prefixes[i],
			     strlen(prefixes[i])))
			return true;
	return false;
}

/* ibv_reg_mr() and others are inline functions, so they show as frames of the program. */
static bool is_verbs_header(const struct mt_stack_frame *frame)
{
	return !strcmp(frame->file, "verbs.h") || !strcmp(frame->file, "mlx5dv.h") ||
	       !strcmp(frame->file, "rdma_verbs.h");
}

static struct mt_binary *binary_of(struct mt_stacks *stacks, struct file *file)
{
	if (!file->tried && stacks->open_binaries < OPEN_BINARIES_MAX) {
		file->tried = true;
		file->binary = mt_binary_open(&file->module, &file->why_unnamed);
		stacks->open_binaries += file->binary != NULL;
	}
	return file->binary;
}

static void add_frames(struct mt_stacks *stacks, const struct mapping *mapping, uint64_t address,
		       struct mt_stack *stack)
{
	struct mt_stack_frame named[MT_STACK_DEPTH_MAX] = { 0 };
	struct mt_binary *binary = mapping ? binary_of(stacks, mapping->file) : NULL;
	const uint64_t offset = mapping ? address - mapping->bias : address;
	const uint32_t count = binary ? mt_binary_name(binary, offset, named, MT_COUNT(named)) : 0;

	for (uint32_t i = 0; i < MT_MAX(count, 1) && stack->depth < MT_STACK_DEPTH_MAX; i++) {
		if (!stack->depth && is_verbs_header(&named[i]))
			continue;
		named[i].offset = offset;
		if (mapping)
			mt_copy_text(named[i].module, sizeof(named[i].module),
				     basename(mapping->file->module.path));
		stack->frames[stack->depth++] = named[i];
	}
}

void mt_stacks_name(struct mt_stacks *stacks, const struct mt_origin *origin,
		    const struct mt_site *site, struct mt_stack *stack)
{
	uint32_t first = 0, count = 0;
	const char *outermost;

	for (; count < MT_FRAMES_MAX && site->frames[count]; count++)
		if (is_verbs_library(find_mapping(stacks, origin, site->frames[count])))
			first = count + 1;
	stack->depth = 0;
	for (uint32_t i = first < count ? first : 0; i < count; i++) {
		add_frames(stacks, find_mapping(stacks, origin, site->frames[i]), site->frames[i],
			   stack);
		if (!stack->depth)
			continue;
		outermost = stack->frames[stack->depth - 1].function;
		if (!strcmp(outermost, "main"))
			break;
		if (!strncmp(outermost, "__libc_start", strlen("__libc_start"))) {
			stack->depth--;
			break;
		}
	}
}

void mt_stacks_tell_unnamed(const struct mt_stacks *stacks, struct mt_text_list *list)
{
	const struct file *file;
	size_t cursor = 0;
	uint32_t told = 0;

	while (told < UNNAMED_TOLD_MAX && (file = mt_map_next(&stacks->files, &cursor))) {
		if (!file->tried || file->binary)
			continue;
		mt_text_list_add(list, "Frames in %s are given as module and offset: it %s.",
				 file->module.path, file->why_unnamed);
		told++;
	}
}

void mt_append_frame(struct mt_text *sentence, const struct mt_stack_frame *frame)
{
	if (frame->function[0] && frame->line)
		mt_text_append(sentence, "%s() at %s:%u", frame->function, frame->file,
			       frame->line);
	else if (frame->function[0])
		mt_text_append(sentence, "%s() (%s+0x%" PRIx64 ")", frame->function, frame->module,
			       frame->offset);
	else
		mt_text_append(sentence, "%s%s0x%" PRIx64, frame->module,
			       frame->module[0] ? "+" : "", frame->offset);
}

void mt_append_caller(struct mt_text *sentence, const struct mt_stack *stack)
{
	if (!stack->depth)
		return;
	mt_text_append(sentence, " in ");
	mt_append_frame(sentence, &stack->frames[0]);
}
