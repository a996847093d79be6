//go:build !secure

package clients

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/lib/pq"
)

// The jobs are ready before LISTEN, as the driver loses any that arrive with its reply.
func TestListenerStreams(t *testing.T) {
	db := open(t, serverURL)
	enqueue(t, db, 4)
	settings, err := pq.ParseURL(serverURL)
	check(t, err)
	// A Listener runs no SET, so its prefetch is a start-up option.
	listener := pq.NewListener(settings+" options='-c jobwire.prefetch=2'", time.Second, time.Second, nil)
	defer listener.Close()
	check(t, listener.Listen("jobs:"+t.Name()))

	next := func(priority int) string {
		var job struct {
			Receipt  string
			Priority int
		}
		select {
		case push := <-listener.Notify:
			equal(t, push.Channel, "jobs:"+t.Name())
			check(t, json.Unmarshal([]byte(push.Extra), &job))
		case <-time.After(30 * time.Second):
			t.Fatal("no job was pushed")
		}
		equal(t, job.Priority, priority)
		return job.Receipt
	}
	first, second := next(1), next(2)
	check(t, listener.Ping())
	hasStatuses(t, db, "in_flight", "in_flight", "ready", "ready")

	exec(t, db, "SELECT pg_notify('ack', $1)", first+","+second)
	receipts := []string{next(3), next(4)}
	check(t, listener.UnlistenAll())
	exec(t, db, "SELECT ack_all($1)", pq.Array(receipts))
	hasStatuses(t, db, "completed", "completed", "completed", "completed")
}
