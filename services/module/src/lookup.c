/*
 * Finds out, on a new primary, what a backend of an earlier one committed.
 *
 * A transaction ID that never reached this node is given out again, so its status proves nothing.
 * One in a marker that did reach it is not, and its status is final.
 */
#include "devral.h"

#include "access/timeline.h"
#include "access/transam.h"
#include "access/xlog.h"
#include "access/xlogreader.h"
#include "access/xlogutils.h"
#include "catalog/pg_control.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"

/* Where this primary's own WAL starts. */
static XLogRecPtr
promoted_at(void)
{
	const TimeLineHistoryEntry *own = linitial(readTimeLineHistory(GetWALInsertionTimeLine()));

	return own->begin;
}

/* Replaces `finding` if the reader's record marks a commit of this request or a later one. */
static void
consider(XLogReaderState *reader, uint64 nonce, uint64 request, StringInfo finding)
{
	Marker		marker;

	if (XLogRecGetRmid(reader) != RM_XLOG_ID || (XLogRecGetInfo(reader) & ~XLR_INFO_MASK) != XLOG_NOOP ||
		XLogRecGetDataLen(reader) < sizeof marker)
		return;
	memcpy(&marker, XLogRecGetData(reader), sizeof marker);
	if (marker.nonce != nonce || marker.request < request)
		return;
	if (marker.extent != EXTENT_TWO_PHASE && !TransactionIdDidCommit(XLogRecGetXid(reader)))
		return;
	resetStringInfo(finding);
	pq_sendint64(finding, marker.request);
	pq_sendbyte(finding, marker.extent);
	pq_sendint32(finding, XLogRecGetXid(reader));
	pq_sendbytes(finding, XLogRecGetData(reader) + sizeof marker, XLogRecGetDataLen(reader) - sizeof marker);
}

/* Reads without a break, or fails. */
static void
scan(XLogReaderState *reader, XLogRecPtr from, XLogRecPtr end, uint64 nonce, uint64 request, StringInfo finding)
{
	char	   *why = NULL;

	/* The promotion wrote a record at `end`, so there is always one to find. */
	if (XLogFindNextRecord(reader, from) == InvalidXLogRecPtr)
		ereport(ERROR, errmsg("there is no WAL record after %X/%X", LSN_FORMAT_ARGS(from)));
	while (reader->EndRecPtr < end)
	{
		CHECK_FOR_INTERRUPTS();
		if (!XLogReadRecord(reader, &why))
			ereport(ERROR, errmsg("cannot read the WAL after %X/%X: %s",
								  LSN_FORMAT_ARGS(reader->EndRecPtr), why ? why : "it ends"));
		consider(reader, nonce, request, finding);
	}
}

/* Reports the last commit from `request` on, or an empty finding if there was none. */
void
lookup_report(uint64 nonce, uint64 request, XLogRecPtr from)
{
	const XLogRecPtr end = promoted_at();
	ReadLocalXLogPageNoWaitPrivate progress = {0};
	XLogReaderRoutine routine = {read_local_xlog_page_no_wait, wal_segment_open, wal_segment_close};
	XLogReaderState *reader = XLogReaderAllocate(wal_segment_size, NULL, &routine, &progress);
	StringInfoData finding;

	if (!reader)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	initStringInfo(&finding);
	PG_TRY();
	{
		if (from < end)
			scan(reader, from, end, nonce, request, &finding);
	}
	PG_FINALLY();
	{
		XLogReaderFree(reader);
	}
	PG_END_TRY();
	gate_report_buffer(REPORT_FINDING, &finding);
}
