// The workload of workload.py with lib/pq, one goroutine a session.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/lib/pq"
)

const (
	pause     = 10 * time.Millisecond
	insert    = "INSERT INTO writes (id) VALUES ($1)"
	returning = insert + " RETURNING token"
	read      = "SELECT current_setting('drill.session') WHERE $1::bigint > 0"
)

var (
	ctx   = context.Background()
	kinds = []string{"insert", "returning", "read", "transaction"}
)

type session struct {
	name     string
	id       int64
	place    string
	conn     *sql.Conn
	tx       *sql.Tx
	prepared map[string]*sql.Stmt
}

func stopped() bool {
	_, err := os.Stat(os.Args[1])
	return err == nil
}

func now() float64 { return float64(time.Now().UnixMicro()) / 1e6 }

// operation performs one, logs it and returns its outcome.
func (s *session) operation(kind string, perform func() (string, error)) string {
	s.id, s.place = s.id+2, "outside"
	started, outcome := now(), "ok"
	answer, err := perform()
	if err != nil {
		outcome, answer = "lost", strings.Join(strings.Fields(err.Error()), " ")
		var refusal *pq.Error
		if errors.As(err, &refusal) {
			outcome = string(refusal.Code)
		}
	}
	fmt.Printf("%s\t%s\t%d\t%f\t%f\t%s\t%s\t%s\n", s.name, kind, s.id, started, now(), s.place, outcome, answer)
	return outcome
}

// connect pins one connection, since the pool would repeat a statement whose connection broke.
func (s *session) connect(db *sql.DB) (err error) {
	if s.conn, err = db.Conn(ctx); err != nil {
		return err
	}
	if _, err = s.conn.ExecContext(ctx, "SET drill.session = "+pq.QuoteLiteral(s.name)); err != nil {
		return err
	}
	for kind, query := range map[string]string{"returning": returning, "read": read} {
		if s.prepared[kind], err = s.conn.PrepareContext(ctx, query); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) perform(kind string) (answer string, err error) {
	switch kind {
	case "insert":
		result, err := s.conn.ExecContext(ctx, insert, s.id)
		if err != nil {
			return "", err
		}
		rows, err := result.RowsAffected()
		return fmt.Sprint(rows), err
	case "transaction":
		return s.transaction()
	default:
		err = s.prepared[kind].QueryRow(s.id).Scan(&answer)
		return answer, err
	}
}

func (s *session) transaction() (token string, err error) {
	if s.tx, err = s.conn.BeginTx(ctx, nil); err != nil {
		return "", err
	}
	s.place = "inside"
	if err = s.tx.Stmt(s.prepared["returning"]).QueryRow(s.id).Scan(&token); err != nil {
		return "", err
	}
	time.Sleep(pause)
	if _, err = s.tx.Exec(insert, s.id+1); err != nil {
		return "", err
	}
	s.place = "commit"
	return token, s.tx.Commit()
}

// live returns when the session must end.
func (s *session) live() {
	for turn := 0; !stopped(); turn++ {
		kind := kinds[turn%len(kinds)]
		outcome := s.operation(kind, func() (string, error) { return s.perform(kind) })
		if outcome == "40001" && s.place == "inside" {
			outcome = s.operation("rollback", func() (string, error) { return "", s.tx.Rollback() })
		}
		if outcome != "ok" && outcome != "40001" {
			return
		}
		time.Sleep(pause)
	}
}

// disconnect ignores errors: the connection may be broken, and the failure has been logged.
func (s *session) disconnect() {
	if s.tx != nil {
		_ = s.tx.Rollback()
	}
	if s.conn != nil {
		_ = s.conn.Close()
	}
}

func run(name, gate string) {
	connector, err := pq.NewConnector("host=" + gate)
	if err != nil {
		panic(err)
	}
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(0)
	s := session{name: name, prepared: map[string]*sql.Stmt{}}
	for !stopped() {
		if s.operation("connect", func() (string, error) { return "", s.connect(db) }) == "ok" {
			s.live()
		} else {
			time.Sleep(time.Second)
		}
		s.disconnect()
	}
	s.operation("stop", func() (string, error) { return "", db.Close() })
}

func main() {
	var sessions sync.WaitGroup
	for index, gate := range os.Args[2:] {
		sessions.Add(1)
		go func(name, gate string) {
			defer sessions.Done()
			run(name, gate)
		}(fmt.Sprintf("pq-%d", index+1), gate)
	}
	sessions.Wait()
}
