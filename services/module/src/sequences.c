/*
 * Carries currval and lastval to the session's next backend, with any values that it has cached.
 * No client can say beforehand that it will ask for them, and each INSERT sets them.
 */
#include "devral.h"

#include "catalog/pg_class.h"
#include "commands/sequence.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

/* The currval of a sequence that was used before these is lost in a move. */
#define RECENT 32

/* An entry of PostgreSQL's table. Each use sets `transaction`, and a report clears that. */
typedef struct Sequence
{
	Oid			id;
	RelFileNumber file;
	LocalTransactionId transaction;
	bool		has_last;
	int64		last;
	int64		cached;
	int64		increment;
} Sequence;

/* The report, which only goes to backends of the same server. */
static struct
{
	Oid			last_used;
	int			count;
	Sequence	recent[RECENT];
}			own;

#define OWN_SIZE (sizeof own - (RECENT - own.count) * sizeof(Sequence))

/* PostgreSQL has yet to be given them. */
static bool is_pending;

/* They have changed in some way other than by a use. */
static bool is_rewritten;

static List *used;

static bool
exists(Oid id)
{
	return get_rel_relkind(id) == RELKIND_SEQUENCE;
}

/* With no sequence to open, lastval fails before it has taken anything. */
static bool
has_lastval(void)
{
	MemoryContext caller = CurrentMemoryContext;
	const uint32 held = InterruptHoldoffCount;
	const bool	errors_end_it = ExitOnAnyError;
	volatile bool has = true;

	ExitOnAnyError = false;
	PG_TRY();
	{
		DirectFunctionCall1(lastval, 0);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		if (geterrcode() != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE && errors_end_it)
			ereport(FATAL, errmsg("cannot restore the session's sequences"));
		if (geterrcode() != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
			PG_RE_THROW();
		FlushErrorState();
		InterruptHoldoffCount = held;
		has = false;
	}
	PG_END_TRY();
	ExitOnAnyError = errors_end_it;
	return has;
}

/* Has PostgreSQL make the sequence's entry, and drop what is cached if the sequence was restarted. */
static Sequence *
open_entry(Oid id)
{
	LOCAL_FCINFO(call, 1);

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum) {ObjectIdGetDatum(id), false};
	pg_sequence_last_value(call);
	return hash_search(private_sequences(), &id, HASH_FIND, NULL);
}

/* Only nextval tells lastval which sequence to read. Served from the cache, it writes nothing. */
static void
make_last_used(Oid id)
{
	Sequence   *entry = open_entry(id);
	const Sequence before = *entry;
	const bool	read_only = XactReadOnly;

	entry->last = 0;
	entry->cached = entry->increment = 1;
	XactReadOnly = false;
	nextval_internal(id, false);
	XactReadOnly = read_only;
	*entry = before;
}

static void
give_to_postgresql(void)
{
	const bool	has_newer = has_lastval();

	for (const Sequence *each = own.recent; each < own.recent + own.count; each++)
	{
		Sequence   *entry;
		bool		found;

		if (!exists(each->id))
			continue;
		if (!private_sequences())
			open_entry(each->id);
		entry = hash_search(private_sequences(), &each->id, HASH_ENTER, &found);
		if (!found || !entry->has_last)
			*entry = *each;
		if (each->id == own.last_used && !has_newer)
			make_last_used(each->id);
	}
	is_pending = false;
}

void
sequences_saw_read(void)
{
	if (is_pending)
		errand_as_superuser(give_to_postgresql);
}

void
sequences_saw_discard(void)
{
	is_rewritten |= own.count > 0;
	own.last_used = own.count = 0;
	is_pending = false;
}

static void
make_most_recent(const Sequence *entry)
{
	int			place = 0;

	while (place < Min(own.count, RECENT - 1) && own.recent[place].id != entry->id)
		place++;
	own.count = Max(own.count, place + 1);
	memmove(own.recent + 1, own.recent, place * sizeof(Sequence));
	own.recent[0] = *entry;
}

/* It is the one that lastval uses. If DDL has locked it, lastval is lost in a move. */
static void
find_last_used(void)
{
	bool		is_free = !own.last_used || ConditionalLockRelationOid(own.last_used, RowExclusiveLock);
	HASH_SEQ_STATUS scan;
	Sequence   *entry;
	ListCell   *cell;

	foreach(cell, used)
		is_free = is_free && ConditionalLockRelationOid(lfirst_oid(cell), RowExclusiveLock);
	if (!is_free || !is_pending)
		own.last_used = InvalidOid;
	if (!is_free || !has_lastval())
		return;
	hash_seq_init(&scan, private_sequences());
	while ((entry = hash_seq_search(&scan)))
		if (entry->transaction != InvalidLocalTransactionId)
		{
			entry->transaction = InvalidLocalTransactionId;
			own.last_used = entry->id;
			make_most_recent(entry);
		}
}

static void
note_uses(HTAB *table)
{
	HASH_SEQ_STATUS scan;
	Sequence   *entry;

	hash_seq_init(&scan, table);
	while ((entry = hash_seq_search(&scan)))
	{
		if (entry->transaction == InvalidLocalTransactionId)
			continue;
		entry->transaction = InvalidLocalTransactionId;
		if (!entry->has_last)
			continue;
		make_most_recent(entry);
		used = lappend_oid(used, entry->id);
	}
}

/* Call outside any transaction. */
void
sequences_report(void)
{
	HTAB	   *table = gate_shares ? private_sequences() : NULL;

	used = NIL;
	if (table)
		note_uses(table);
	if (list_length(used) > 1 || (used && linitial_oid(used) != own.last_used))
		errand_run(find_last_used);
	if (used || is_rewritten)
		gate_report(REPORT_SEQUENCES, &own, OWN_SIZE);
	is_rewritten = false;
}

/* No cancel would end a wait for a lock here. Without it, the cached values become a gap. */
static void
give_unless_locked(void)
{
	bool		is_free = true;

	for (int index = 0; index < own.count; index++)
		is_free = is_free && ConditionalLockRelationOid(own.recent[index].id, RowExclusiveLock);
	if (is_free)
		give_to_postgresql();
	else
	{
		for (int index = 0; index < own.count; index++)
			own.recent[index].cached = own.recent[index].last;
		is_rewritten = true;
	}
}

/* Cached values are given at once, since nothing announces an identity column's nextval. */
void
sequences_adopt(StringInfo report)
{
	bool		has_cached = false;

	ResetSequenceCaches();
	own.last_used = own.count = 0;
	if (report->len > 0)
		memcpy(&own, report->data, Min(sizeof own, (size_t) report->len));
	is_pending = own.count > 0;
	for (int index = 0; index < own.count; index++)
		has_cached |= own.recent[index].cached != own.recent[index].last;
	if (has_cached)
		errand_run(give_unless_locked);
}
