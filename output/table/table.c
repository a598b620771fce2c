#include "output/table/table.h"

#include "output/table/columns.h"

#define WHERE "host,device,pid,rank,run,source,simulated"

static const struct {
	const char *name;
	const char *defaults;
	const struct mt_column_list *computed[6];
	const struct mt_field *fields;
} tables[] = {
	[MT_TABLE_CQE] = {
		"cqe",
		"cqn,qpn,opcode,wqe_opcode,wqe_counter,byte_cnt,timestamp,time_ns,host_ns,status,"
		"syndrome,vendor_syndrome,hw_syndrome,hw_syndrome_type,imm,format,wqe_id,ml_path,slid,"
		"flags_rqpn,hds_ip_ext,l4_hdr_type_etc,vlan_info,srqn_uidx,imm_inval_pkey,app,app_op,"
		"app_info,sop_drop_qpn,signature,op_own,wr_id," WHERE,
		{ &mt_cqe_columns, &mt_completion_columns, &mt_origin_columns },
		mt_cqe_fields,
	},
	[MT_TABLE_WQE] = {
		"wqe",
		"qpn,queue,wqe_index,opcode,length,signaled,inline,lkey,addr,rkey,remote_addr,host_ns,"
		"ds,num_sge,fence,solicited,imm,swap_add,compare,remote_qpn,srqn,qp_type,"
		"qp_type_guessed,batch_end,wr_id,tid," WHERE,
		{ &mt_work_columns, &mt_wqe_columns, &mt_origin_columns },
		mt_wqe_fields,
	},
	[MT_TABLE_REQUEST] = {
		"request",
		"qpn,opcode,length,post_ns,complete_ns,latency_ns,status,outcome,complete_clock,"
		"wqe_index,signaled,inline,qp_type,qp_type_guessed,wr_id," WHERE,
		{ &mt_request_columns, &mt_work_columns, &mt_completion_columns, &mt_origin_columns,
		  &mt_peer_columns, &mt_covered_columns },
		NULL,
	},
	[MT_TABLE_OBJECT] = {
		"object",
		"kind,number,generation,host_ns,host,device,pid,tid,rank,run,simulated,fields",
		{ &mt_object_columns, &mt_origin_columns },
		NULL,
	},
	[MT_TABLE_EVENT] = {
		"event",
		"event,qpn,host_ns,code,psn,wait_ns,pause_quanta,opcode,length,post_ns,sequence,host,"
		"device,line",
		{ &mt_event_columns, &mt_origin_columns },
		NULL,
	},
};

const char *mt_table_name(enum mt_table table)
{
	return tables[table].name;
}

static bool is_named(const char *name, const char *word, size_t length)
{
	return !strncmp(name, word, length) && !name[length];
}

static const struct mt_column *find(const struct mt_columns *columns, const char *word,
				    size_t length)
{
	for (size_t i = 0; i < columns->count; i++)
		if (is_named(columns->items[i].name, word, length))
			return &columns->items[i];
	return NULL;
}

/* A table has fewer than MT_COLUMNS_MAX, and none is added twice. */
static void add(struct mt_columns *columns, const struct mt_column *column,
		struct mt_column_place place)
{
	if (columns->count == MT_COLUMNS_MAX || find(columns, column->name, strlen(column->name)))
		return;
	columns->items[columns->count] = *column;
	columns->places[columns->count++] = place;
}

static bool is_steady(const char *name)
{
	for (const char *word = WHERE ","; *word; word += strcspn(word, ",") + 1)
		if (is_named(name, word, strcspn(word, ",")))
			return true;
	return false;
}

static enum mt_column_type type_of(const struct mt_field *field)
{
	if (field->style == MT_BYTES)
		return MT_COLUMN_BYTES;
	return field->bytes == sizeof(uint64_t) && !field->bits ? MT_COLUMN_U64 : MT_COLUMN_INT;
}

static void list_all(struct mt_columns *all, enum mt_table table)
{
	all->count = 0;
	for (size_t i = 0; i < MT_COUNT(tables[table].computed); i++) {
		const struct mt_column_list *list = tables[table].computed[i];

		for (size_t j = 0; list && j < list->count; j++)
			add(all, &list->items[j],
			    (struct mt_column_place){ list, (uint8_t)j,
						      is_steady(list->items[j].name) });
	}
	for (const struct mt_field *field = tables[table].fields; field && field->name; field++)
		add(all,
		    &(struct mt_column){ field->name, NULL, type_of(field), field->help, field },
		    (struct mt_column_place){ 0 });
}

static int add_list(struct mt_columns *columns, const struct mt_columns *all, enum mt_table table,
		    const char *list, struct mt_error *err)
{
	for (;;) {
		const size_t length = strcspn(list, ",");
		const struct mt_column *column = find(all, list, length);
		const bool everything = is_named("all", list, length);

		if (column)
			add(columns, column, all->places[column - all->items]);
		else if (everything || is_named("default", list, length))
			add_list(columns, all, table, tables[table].defaults, err);
		else
			return mt_fail(
				err, EINVAL,
				"--records %s has no column '%.*s'; --list-columns shows those it has",
				tables[table].name, (int)MT_MIN(length, 100), list);
		for (size_t i = 0; everything && i < all->count; i++)
			add(columns, &all->items[i], all->places[i]);
		if (!list[length])
			return 0;
		list += length + 1;
	}
}

int mt_columns_choose(struct mt_columns *columns, enum mt_table table, const char *list,
		      struct mt_error *err)
{
	struct mt_columns all;

	list_all(&all, table);
	columns->count = 0;
	return add_list(columns, &all, table, list ? list : "default", err);
}

bool mt_is_column(const char *name, size_t length)
{
	for (size_t table = 0; table < MT_COUNT(tables); table++) {
		for (size_t i = 0; i < MT_COUNT(tables[table].computed); i++) {
			const struct mt_column_list *list = tables[table].computed[i];

			for (size_t j = 0; list && j < list->count; j++)
				if (is_named(list->items[j].name, name, length))
					return true;
		}
		for (const struct mt_field *field = tables[table].fields; field && field->name;
		     field++)
			if (is_named(field->name, name, length))
				return true;
	}
	return false;
}

bool mt_column_needs_peers(const struct mt_column *column)
{
	for (size_t i = 0; i < mt_peer_columns.count; i++)
		if (mt_peer_columns.items[i].get == column->get)
			return true;
	return false;
}
