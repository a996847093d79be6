// Tests of lib/pq. Each has a queue of its own, named after it.
package clients

import (
	"database/sql"
	"errors"
	"os"
	"reflect"
	"testing"

	"github.com/lib/pq"
)

var serverURL = os.Getenv("JOBWIRE_URL")

// A session is a pool or a transaction.
type session interface {
	Exec(query string, args ...any) (sql.Result, error)
	Query(query string, args ...any) (*sql.Rows, error)
}

func open(t *testing.T, url string) *sql.DB {
	t.Helper()
	db, err := sql.Open("postgres", url)
	check(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func failsWith(t *testing.T, err error, code pq.ErrorCode) {
	t.Helper()
	var failure *pq.Error
	if !errors.As(err, &failure) || failure.Code != code {
		t.Fatalf("got %v, want SQLSTATE %s", err, code)
	}
}

func exec(t *testing.T, s session, query string, args ...any) {
	t.Helper()
	_, err := s.Exec(query, args...)
	check(t, err)
}

func column[T any](t *testing.T, s session, query string, args ...any) []T {
	t.Helper()
	rows, err := s.Query(query, args...)
	check(t, err)
	var values []T
	for rows.Next() {
		var value T
		check(t, rows.Scan(&value))
		values = append(values, value)
	}
	check(t, rows.Err())
	return values
}

func enqueue(t *testing.T, s session, count int) {
	t.Helper()
	exec(t, s, `INSERT INTO jobs (queue, type, priority)
		SELECT $1, 'email', n FROM generate_series(1, $2::int) n`, t.Name(), count)
}

func hasStatuses(t *testing.T, s session, want ...string) {
	t.Helper()
	equal(t, column[string](t, s, "SELECT status FROM jobs WHERE queue = $1 ORDER BY id", t.Name()), want)
}
