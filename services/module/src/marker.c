/*
 * Makes a commit's outcome knowable after a takeover. A marker is a WAL record that names the
 * request, and goes before the commit record. Any PostgreSQL replays it, as a no-op.
 */
#include "devral.h"

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "libpq/protocol.h"
#include "port/pg_bswap.h"
#include "tcop/tcopprot.h"

/* Above zero, a commit is one that a statement makes on its way. */
int			marker_utility_depth;

/* The client's statement has ended, and this is the tag that it has yet to be sent. */
static QueryCompletion due;
static bool due_is_last;

static bool notifies;

/* The commit under way does not wait for the standbys, or one since the last message did not. */
static bool skips_wait;
static bool skipped_wait;

void
marker_saw_notify(void)
{
	notifies = true;
}

void
marker_saw_end(const QueryCompletion *completion, bool is_last)
{
	if (marker_utility_depth > 0)
		return;
	due = *completion;
	due_is_last = is_last;
}

/* Call before the message is sent. */
void
marker_saw_message(char type)
{
	if (skipped_wait)
	{
		const uint64 end = pg_hton64(GetXLogInsertRecPtr());

		skipped_wait = false;
		gate_report(REPORT_UNWAITED, &end, sizeof end);
	}
	if (type == PqMsg_CommandComplete || type == PqMsg_ErrorResponse || type == PqMsg_ReadyForQuery ||
		type == PqMsg_BindComplete)
		due_is_last = false;
}

static void
write_marker(Extent extent, const char *answer, size_t length)
{
	Marker		marker = {gate_nonce, gate_request, extent};

	XLogBeginInsert();
	XLogRegisterData((char *) &marker, sizeof marker);
	if (length > 0)
		XLogRegisterData(unconstify(char *, answer), length);
	XLogInsert(RM_XLOG_ID, XLOG_NOOP);
	skips_wait = synchronous_commit < SYNCHRONOUS_COMMIT_REMOTE_FLUSH;
}

void
marker_two_phase(void)
{
	write_marker(EXTENT_TWO_PHASE, NULL, 0);
}

/* Adds the CommandComplete that will follow the commit. A Sync's commit is followed by none. */
static void
append_due_tag(StringInfo answer)
{
	char		tag[COMPLETION_TAG_BUFSIZE];
	Size		length;

	if (!debug_query_string)
		return;
	length = BuildQueryCompletionString(tag, &due, false) + 1;
	pq_sendbyte(answer, PqMsg_CommandComplete);
	pq_sendint32(answer, length + 4);
	pq_sendbytes(answer, tag, length);
}

/* The answer must outlive this node: in the marker if it is brief, and else at the gate. */
static void
mark_whole(void)
{
	size_t		length;
	const char *brief = gate_brief_answer(&length);
	StringInfoData answer;

	initStringInfo(&answer);
	if (brief)
	{
		pq_sendbytes(&answer, brief, length);
		append_due_tag(&answer);
		write_marker(EXTENT_WHOLE, answer.data, answer.len);
		pfree(answer.data);
		return;
	}
	write_marker(EXTENT_WHOLE, NULL, 0);
	pq_sendint64(&answer, U64FromFullTransactionId(GetTopFullTransactionId()));
	append_due_tag(&answer);
	gate_report_buffer(REPORT_COMMITTING, &answer);
	/* Waiting for a slow reader here would hold the transaction's locks. */
	pq_flush_if_writable();
}

static void
mark_commit(void)
{
	/* NOTIFY takes its transaction ID later than this, and writes no WAL of its own. */
	if (notifies && !RecoveryInProgress())
	{
		GetTopTransactionId();
		shield_raise();
	}
	else if (GetTopTransactionIdIfAny() == InvalidTransactionId || XactLastRecEnd == InvalidXLogRecPtr)
		return;
	if (marker_utility_depth == 0 && (due_is_last || !debug_query_string))
		mark_whole();
	else
		write_marker(EXTENT_PART, NULL, 0);
}

void
marker_on_transaction(XactEvent event)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
			mark_commit();
			break;
		case XACT_EVENT_PRE_PREPARE:
			GetTopTransactionId();
			shield_raise();
			marker_two_phase();
			break;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PREPARE:
			skipped_wait |= skips_wait;
			notifies = skips_wait = false;
			break;
		case XACT_EVENT_ABORT:
			notifies = skips_wait = false;
			break;
		default:
			break;
	}
}
