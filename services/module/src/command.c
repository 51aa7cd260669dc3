/*
 * What the gate tells the module. A command is the CopyData message that follows a Close, and the
 * gate puts an empty one behind each of its client's. So no client can give one.
 *
 * A Close starts no transaction and flushes nothing, so a command costs no round trip. After an
 * error PostgreSQL skips both messages, as it does the client's.
 */
#include "devral.h"

#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "libpq/protocol.h"
#include "miscadmin.h"
#include "utils/memutils.h"

static void
receive(StringInfo command)
{
	HOLD_CANCEL_INTERRUPTS();
	pq_startmsgread();
	if (pq_getbyte() != PqMsg_CopyData || pq_getmessage(command, PQ_LARGE_MESSAGE_LIMIT) != 0)
		ereport(FATAL, errcode(ERRCODE_PROTOCOL_VIOLATION), errmsg("the gate's command is missing"));
	RESUME_CANCEL_INTERRUPTS();
}

static void
look_up(StringInfo command)
{
	const uint64 nonce = pq_getmsgint64(command);
	const uint64 request = pq_getmsgint64(command);

	StartTransactionCommand();
	lookup_report(nonce, request, pq_getmsgint64(command));
	CommitTransactionCommand();
}

/* Call in place of sending CloseComplete. False if the Close was the client's. */
bool
command_obey(void)
{
	MemoryContext caller = CurrentMemoryContext;
	StringInfoData command;

	initStringInfo(&command);
	receive(&command);
	if (command.len == 0)
	{
		shelf_saw_change();
		return false;
	}
	switch (pq_getmsgbyte(&command))
	{
		case 'a':
			handover_adopt(&command);
			break;
		case 'g':
			handover_log_in(&command);
			break;
		case 'l':
			look_up(&command);
			break;
		case 'n':
			statements_expect_name(pq_getmsgstring(&command));
			break;
		case 'u':
			statements_expect_shape(pq_getmsgint(&command, 4));
			break;
		default:
			ereport(FATAL, errcode(ERRCODE_PROTOCOL_VIOLATION), errmsg("the gate's command is unknown"));
	}
	MemoryContextSwitchTo(caller);
	pfree(command.data);
	return true;
}
