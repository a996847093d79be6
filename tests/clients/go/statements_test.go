//go:build !secure

package clients

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/lib/pq"
)

func TestParametersComeBackAsTheyWentIn(t *testing.T) {
	type job struct {
		Type     string
		Payload  []byte
		Priority int32
		Exponent float64
		Timeout  string
		Strand   sql.NullString
	}
	db := open(t, serverURL)
	want := job{"it's é", []byte(`{"n": 1}`), -3, 1.5, "00:01:30", sql.NullString{}}
	// The driver sends nine fractional digits, and the server rounds them to six.
	runAt := time.Date(2020, 2, 3, 4, 5, 6, 123456789, time.UTC)
	const columns = "type, payload, priority, backoff_exponent, timeout, strand, run_at"
	ids := column[int64](t, db,
		"INSERT INTO jobs (queue, "+columns+") VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING id",
		t.Name(), want.Type, want.Payload, want.Priority, want.Exponent, want.Timeout, want.Strand, runAt)

	var got job
	var gotRunAt time.Time
	row := db.QueryRow("SELECT "+columns+" FROM jobs WHERE id = ANY($1)", pq.Array(ids))
	check(t, row.Scan(&got.Type, &got.Payload, &got.Priority, &got.Exponent, &got.Timeout, &got.Strand, &gotRunAt))
	equal(t, got, want)
	equal(t, gotRunAt.UTC(), runAt.Round(time.Microsecond))
}

func TestColumnTypesAreDescribed(t *testing.T) {
	rows, err := open(t, serverURL).Query("SELECT id, payload, run_at, ARRAY[type] FROM jobs")
	check(t, err)
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	check(t, err)
	var names []string
	for _, each := range columns {
		names = append(names, each.DatabaseTypeName())
	}
	equal(t, names, []string{"INT8", "JSONB", "TIMESTAMPTZ", "_TEXT"})
}

func TestCopyInEnqueuesAllOrNothing(t *testing.T) {
	db := open(t, serverURL)
	load := func(lastPayload string) error {
		tx, err := db.Begin()
		check(t, err)
		defer tx.Rollback()
		statement, err := tx.Prepare(pq.CopyIn("jobs", "queue", "type", "payload", "run_at"))
		check(t, err)
		for n := 0; n < 2000; n++ {
			_, err = statement.Exec(t.Name(), "tab\tand\\", fmt.Sprintf(`{"n": %d}`, n), time.Now())
			check(t, err)
		}
		if _, err = statement.Exec(t.Name(), "tab\tand\\", lastPayload, nil); err != nil {
			return err
		}
		if _, err = statement.Exec(); err != nil {
			return err
		}
		return tx.Commit()
	}
	failsWith(t, load("not json"), "22P02")
	check(t, load("{}"))
	count := "SELECT count(*) FROM jobs WHERE queue = $1 AND type = $2"
	equal(t, column[int](t, db, count, t.Name(), "tab\tand\\"), []int{2001})
}

func TestTakesAndSettles(t *testing.T) {
	db := open(t, serverURL)
	enqueue(t, db, 4)
	receipts := column[string](t, db,
		"SELECT receipt FROM jobs WHERE queue = ANY($1) LIMIT $2 FOR TAKE WAIT $3 LEASE $4",
		pq.Array([]string{t.Name()}), 10, "5s", 60)
	equal(t, len(receipts), 4)
	equal(t, column[bool](t, db, "SELECT ack($1, $2)", receipts[0], `{"ok": true}`), []bool{true})
	retryAt := time.Now().Add(time.Hour)
	equal(t, column[bool](t, db, "SELECT fail($1, $2, retry_at => $3)", receipts[1], "boom", retryAt), []bool{true})
	equal(t, column[int](t, db, "SELECT ack_all($1)", pq.Array(receipts[2:])), []int{2})
	hasStatuses(t, db, "completed", "retrying", "completed", "completed")
}

func TestTransactionsCommitAndRollBack(t *testing.T) {
	db := open(t, serverURL)
	tx, err := db.Begin()
	check(t, err)
	enqueue(t, tx, 5)
	check(t, tx.Rollback())

	tx, err = db.BeginTx(context.Background(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	check(t, err)
	insert, err := tx.Prepare("INSERT INTO jobs (queue, type) VALUES ($1, $2)")
	check(t, err)
	for _, kind := range []string{"email", "resize"} {
		result, err := insert.Exec(t.Name(), kind)
		check(t, err)
		count, err := result.RowsAffected()
		check(t, err)
		equal(t, count, 1)
	}
	hasStatuses(t, db)
	check(t, tx.Commit())
	hasStatuses(t, db, "ready", "ready")
}

func TestErrorsLeaveTheConnectionUsable(t *testing.T) {
	db := open(t, serverURL)
	pid := column[int](t, db, "SELECT pg_backend_pid()")
	_, err := db.Exec("SELECT ack($1)", 42)
	failsWith(t, err, "22P02")

	tx, err := db.BeginTx(context.Background(), &sql.TxOptions{ReadOnly: true})
	check(t, err)
	_, err = tx.Exec("INSERT INTO jobs (type) VALUES ($1)", "email")
	failsWith(t, err, "25006")
	equal(t, tx.Commit(), pq.ErrInFailedTransaction)

	check(t, db.Ping())
	equal(t, column[int](t, db, "SELECT pg_backend_pid()"), pid)
}

func TestDiscardAllResetsAPooledConnection(t *testing.T) {
	db := open(t, serverURL)
	db.SetMaxOpenConns(1)
	enqueue(t, db, 1)
	exec(t, db, "SET jobwire.prefetch = 7")
	exec(t, db, "SELECT id FROM jobs WHERE queue = $1 FOR TAKE HOLD", t.Name())
	hasStatuses(t, db, "in_flight")
	exec(t, db, "DISCARD ALL")
	equal(t, column[int](t, db, "SHOW jobwire.prefetch"), []int{1})
	hasStatuses(t, db, "ready")
}
