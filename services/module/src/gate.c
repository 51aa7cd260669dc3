/*
 * The gate's handshake, and the backend's output from then on. Reports go out between the
 * backend's own messages, so the gate knows which part of an answer each belongs to.
 */
#include "devral.h"

#include <inttypes.h>
#include <signal.h>

#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "libpq/protocol.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "replication/walsender.h"
#include "utils/guc.h"

#define KEY_VARIABLE "DEVRAL_MODULE_KEY"
#define KEY_LENGTH 64

bool		gate_listens;

/* The gate may give this backend to other clients. */
bool		gate_shares;

/* Notices and parameters are not sent. */
bool		gate_is_muted;

/* With the number of ReadyForQuery messages so far, the nonce names the running request. */
uint64		gate_nonce;
uint64		gate_request;

static char key[KEY_LENGTH + 1];
static bool is_serving;
static const PQcommMethods *socket_methods;
static PQcommMethods reporting_methods;
static struct sigaction own_quit;

/* The running request's answer, for as long as it is short, has no data, and none of it has left. */
static char brief[BRIEF_LIMIT];
static size_t brief_length;
static bool is_brief;

/* Programs that PostgreSQL starts do not inherit the key. */
void
gate_read_settings(void)
{
	const char *given = getenv(KEY_VARIABLE);

	DefineCustomBoolVariable("devral.serving", "Whether gates may open backends here.", NULL,
							 &is_serving, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	if (given)
		strlcpy(key, given, sizeof key);
	unsetenv(KEY_VARIABLE);
}

static bool
has_no_data(char type, const char *body)
{
	switch (type)
	{
		case PqMsg_ParseComplete:
		case PqMsg_BindComplete:
		case PqMsg_CloseComplete:
		case PqMsg_NoData:
		case PqMsg_CommandComplete:
			return true;
		case REPORT_MESSAGE:
			return body[0] == REPORT_SHAPE || body[0] == REPORT_PREPARED || body[0] == REPORT_PINS;
		default:
			return false;
	}
}

static int
send_message(char type, const char *body, size_t length)
{
	const uint32 size = pg_hton32(length + 4);

	is_brief = is_brief && has_no_data(type, body) && brief_length + 5 + length <= sizeof brief;
	if (is_brief)
	{
		brief[brief_length] = type;
		memcpy(brief + brief_length + 1, &size, 4);
		if (length > 0)
			memcpy(brief + brief_length + 5, body, length);
		brief_length += 5 + length;
	}
	return socket_methods->putmessage(type, body, length);
}

void
gate_start_answer(void)
{
	brief_length = 0;
	is_brief = true;
}

/* All that the running request has been answered, or NULL if that is not brief. */
const char *
gate_brief_answer(size_t *length)
{
	*length = brief_length;
	return is_brief ? brief : NULL;
}

void
gate_report(Report kind, const void *body, size_t length)
{
	char		small[64];
	char	   *message = length < sizeof small ? small : palloc(length + 1);

	message[0] = kind;
	memcpy(message + 1, body, length);
	send_message(REPORT_MESSAGE, message, length + 1);
	if (message != small)
		pfree(message);
}

/* Frees the buffer. */
void
gate_report_buffer(Report kind, StringInfo body)
{
	gate_report(kind, body->data, body->len);
	pfree(body->data);
}

static void
report_at_ready(char status)
{
	if (gate_request == 0)
	{
		const uint32 identity[] = {
			pg_hton32(MyDatabaseId), pg_hton32(GetAuthenticatedUserId()), pg_hton32(defaults_digest())
		};

		gate_report(REPORT_HELLO, identity, sizeof identity);
	}
	if (status == 'I')
	{
		settings_report();
		sequences_report();
		pins_review();
	}
	else if (status == 'T')
		transaction_report();
}

static int
put_message(char type, const char *body, size_t length)
{
	int			result;

	if (gate_is_muted && (type == PqMsg_NoticeResponse || type == PqMsg_ParameterStatus))
		return 0;
	if (type == PqMsg_CloseComplete && command_obey())
		return 0;
	marker_saw_message(type);
	if (type == PqMsg_ErrorResponse)
		statements_expect_nothing();
	if (type == PqMsg_ParseComplete && !statements_parsed())
		return 0;
	if (type == PqMsg_ReadyForQuery)
		report_at_ready(body[0]);
	result = send_message(type, body, length);
	if (type == PqMsg_ReadyForQuery)
	{
		gate_request++;
		gate_start_answer();
	}
	return result;
}

static int
flush_output(void)
{
	is_brief = is_brief && brief_length == 0;
	return socket_methods->flush();
}

/* The warning that follows tells the gate that it was not this backend that crashed. */
static void
on_quit(int number)
{
	client_min_messages = WARNING;
	gate_is_muted = false;
	own_quit.sa_handler(number);
}

/* Takes the handshake out of the startup parameters, so that no SQL can read it. */
static const char *
take_handshake(Port *port)
{
	for (int index = 0; index + 1 < list_length(port->guc_options); index += 2)
	{
		const char *value = list_nth(port->guc_options, index + 1);

		if (strcmp(list_nth(port->guc_options, index), GATE_PARAMETER) != 0)
			continue;
		port->guc_options = list_delete_nth_cell(list_delete_nth_cell(port->guc_options, index), index);
		return value;
	}
	return NULL;
}

void
gate_shake_hands(Port *port)
{
	const char *handshake = take_handshake(port);
	struct sigaction quit = {.sa_handler = on_quit};
	int			shares;

	if (!handshake || am_walsender)
		return;
	if (strlen(key) != KEY_LENGTH || strlen(handshake) < KEY_LENGTH ||
		timingsafe_bcmp(handshake, key, KEY_LENGTH) != 0 ||
		sscanf(handshake + KEY_LENGTH, ":%16" SCNx64 ":%1d", &gate_nonce, &shares) != 2)
		ereport(FATAL,
				errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
				errmsg("the parameter \"%s\" is reserved for this cluster's gates", GATE_PARAMETER));
	/* pg_hba.conf refuses every role but the superusers, which other nodes need. */
	if (!is_serving)
		ereport(FATAL, errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION), errmsg("this node is not serving"));
	gate_listens = true;
	gate_shares = shares;
	defaults_remember_base();
	socket_methods = PqCommMethods;
	reporting_methods = *socket_methods;
	reporting_methods.putmessage = put_message;
	reporting_methods.flush = flush_output;
	PqCommMethods = &reporting_methods;
	sigaction(SIGQUIT, &quit, &own_quit);
}
