/*
 * What the module's files share. docs/module.md has the protocol that it speaks with the gate.
 */
#ifndef DEVRAL_H
#define DEVRAL_H

#include "postgres.h"

#include "access/xact.h"
#include "access/xlogdefs.h"
#include "lib/stringinfo.h"
#include "libpq/libpq-be.h"
#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"
#include "tcop/cmdtag.h"
#include "utils/guc_tables.h"
#include "utils/hsearch.h"
#include "utils/plancache.h"

/* The startup parameter of the handshake. */
#define GATE_PARAMETER "devral.gate"

/* The type of a report. PostgreSQL has no such message, and no SQL can make it send one. */
#define REPORT_MESSAGE 'y'

/* A report's first byte. */
typedef enum Report
{
	REPORT_HELLO = 'h',
	REPORT_HANDOVER = 'a',
	REPORT_SETTINGS = 's',
	REPORT_SEQUENCES = 'q',
	REPORT_PINS = 'p',
	REPORT_WORN = 'w',
	REPORT_MODE = 'm',
	REPORT_SHAPE = 'f',
	REPORT_PREPARED = 'P',
	REPORT_DEALLOCATED = 'D',
	REPORT_COMMITTING = 'c',
	REPORT_UNWAITED = 'u',
	REPORT_FINDING = 'o',
} Report;

/* The most that a report of settings, or of one statement, may hold. */
#define REPORT_LIMIT (256 * 1024)

/* What keeps a session on its backend. */
typedef enum Pin
{
	PIN_ADVISORY_LOCK = 1 << 0,
	PIN_LISTEN = 1 << 1,
	PIN_TEMPORARY_OBJECT = 1 << 2,
	PIN_HELD_CURSOR = 1 << 3,
	PIN_UNLOGGED_WRITE = 1 << 4,
	PIN_HIDDEN_STATE = 1 << 5,
	PIN_TOO_LARGE = 1 << 6,
	/* A commit has changed the session, in ways that only the next idle report will tell. */
	PIN_UNREPORTED = 1 << 7,
} Pin;

/* What a marker says of its request, if its transaction committed. */
typedef enum Extent
{
	EXTENT_PART = 'p',
	EXTENT_WHOLE = 'w',
	EXTENT_TWO_PHASE = '2',
} Extent;

/* The longest answer that a marker carries. */
#define BRIEF_LIMIT 128

/* How a marker's WAL record starts. The rest is its request's answer, if that is brief. */
typedef struct pg_attribute_packed() Marker
{
	uint64		nonce;
	uint64		request;
	uint8		extent;
} Marker;

/* gate.c: the handshake, and everything that is sent. */
extern bool gate_listens;
extern bool gate_shares;
extern bool gate_is_muted;
extern uint64 gate_nonce;
extern uint64 gate_request;
extern void gate_read_settings(void);
extern void gate_shake_hands(Port *port);
extern void gate_report(Report kind, const void *body, size_t length);
extern void gate_report_buffer(Report kind, StringInfo body);
extern void gate_start_answer(void);
extern const char *gate_brief_answer(size_t *length);

/* command.c: what the gate tells the module. */
extern bool command_obey(void);

/* handover.c: the backend's change from one client to the next. */
extern void handover_adopt(StringInfo command);
extern void handover_log_in(StringInfo command);

/* login.c: the checks and settings of a login, for a backend that has had one. */
extern void login_repeat(StringInfo parameters);

/* errand.c: the module's own work in the catalogs. */
extern bool errand_is_running;
extern void errand_as_superuser(void (*work) (void));
extern void errand_run(void (*work) (void));

/* private.c: PostgreSQL's hash tables that no header names. */
extern HTAB *private_settings(void);
extern HTAB *private_sequences(void);
extern struct config_generic *private_next_setting(HASH_SEQ_STATUS *scan);

/* shield.c: the wait for the standbys. */
extern void shield_raise(void);
extern void shield_lower(bool drop_cancel);

/* marker.c: a commit's trace in the WAL. */
extern int	marker_utility_depth;
extern void marker_saw_notify(void);
extern void marker_saw_end(const QueryCompletion *completion, bool is_last);
extern void marker_saw_message(char type);
extern void marker_on_transaction(XactEvent event);
extern void marker_two_phase(void);

/* lookup.c: the search for markers after a takeover. */
extern void lookup_report(uint64 nonce, uint64 request, XLogRecPtr from);

/* pins.c */
extern void pins_add(int more);
extern void pins_saw_utility(const Node *statement);
extern void pins_saw_function(Oid function);
extern void pins_before_commit(void);
extern void pins_review(void);
extern void pins_change_hands(void);

/* defaults.c: what a login sets, and what lies beneath that. */
extern void defaults_remember_base(void);
extern bool defaults_has(const struct config_generic *setting);
extern const char *defaults_value(struct config_generic *setting);
extern bool defaults_is_fixed(const struct config_generic *setting);
extern uint32 defaults_digest(void);
extern bool defaults_suit_backend(void);
extern void defaults_clear_all(void);
extern void defaults_set(const char *name, const char *value, GucContext context, GucSource source, Oid role);

/* settings.c */
extern void settings_touched(void);
extern void settings_saw_analysis(void);
extern bool settings_will_change(void);
extern void settings_report(void);
extern void settings_adopt(StringInfo report);
extern void settings_start_afresh(void);

/* sequences.c: currval and lastval. */
extern void sequences_saw_read(void);
extern void sequences_saw_discard(void);
extern void sequences_report(void);
extern void sequences_adopt(StringInfo report);

/* statements.c: prepared statements. */
extern void statements_analysed(Query *query);
extern void statements_expect_name(const char *name);
extern void statements_expect_shape(uint32 expected);
extern void statements_expect_nothing(void);
extern bool statements_parsed(void);
extern bool statements_none_in(const char *text);
extern bool statements_are_changed_by(const Node *statement);
extern void statements_report_change(const Node *statement);

/* definition.c: all that it takes to make a prepared statement again. */
extern void definition_write(StringInfo definition, const CachedPlanSource *source, bool from_sql);
extern CachedPlanSource *definition_read(StringInfo definition, bool *from_sql);

/* shelf.c: the statements of clients that are elsewhere. */
extern void shelf_saw_change(void);
extern void shelf_adopt(StringInfo statements);
extern void shelf_put_away(void);

/* transaction.c: how far the open transaction has got. */
extern void transaction_saw_utility(const Node *statement);
extern void transaction_ended(void);
extern void transaction_report(void);
extern void transaction_adopt(StringInfo command);
extern void transaction_forget_report(void);

/* refusal.c: the failures that a gate orders. */
extern void refusal_order(uint64 first, bool lost);
extern void refusal_check(void);
extern void refusal_check_utility(const Node *statement);
extern void refusal_check_commit(void);

#endif
