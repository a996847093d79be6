// Worker streams jobs until SIGTERM or Ctrl-C stops it cleanly.
//
// lib/pq insists on TLS unless JOBWIRE_URL or PGSSLMODE says otherwise.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/lib/pq"
)

const (
	concurrency = 8
	// More than can run, so that the next job is already here when one ends.
	prefetch = 32
	// A live server sends a heartbeat after 3 s of silence.
	silence = 10 * time.Second
)

type job struct {
	ID      int64           `json:"id"`
	Receipt string          `json:"receipt"`
	Payload json.RawMessage `json:"payload"`
}

func sendEmail(j job) error {
	var email struct {
		To string `json:"to"`
	}
	if err := json.Unmarshal(j.Payload, &email); err != nil {
		return err
	}
	if email.To == "" {
		return errors.New("the job has no address")
	}
	time.Sleep(5 * time.Millisecond)
	fmt.Println("sent to", email.To)
	return nil
}

type outcome struct {
	receipt string
	err     error
}

// A worker outlives its connections, as the jobs that it is running do.
type worker struct {
	running  int
	finished chan outcome
}

func main() {
	url := os.Getenv("JOBWIRE_URL")
	if url == "" {
		url = "postgres://app@127.0.0.1:7432/jobs?sslmode=disable"
	}
	settings, err := pq.ParseURL(url)
	if err != nil {
		log.Fatal("JOBWIRE_URL is not a postgres:// URL")
	}
	settings = fmt.Sprintf("connect_timeout=%.0f %s", silence.Seconds(), settings)

	ctx, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer cancel()
	w := worker{finished: make(chan outcome, concurrency)}
	for ctx.Err() == nil {
		if err := w.serve(ctx, settings); err != nil {
			log.Print("connection failed: ", err)
			time.Sleep(time.Second)
		}
	}
	for ; w.running > 0; w.running-- {
		<-w.finished
	}
}

// serve works over one connection, until it fails or ctx ends.
func (w *worker) serve(ctx context.Context, settings string) error {
	// The driver reads no replies while this channel is full, so it must outsize the prefetch.
	pushed := make(chan *pq.Notification, 2*prefetch)
	// pq.Listener runs no statements, and release_all() must come from the connection that listens.
	conn, err := pq.NewListenerConn(settings, pushed)
	if err != nil {
		return err
	}
	defer conn.Close()
	watchdog := time.AfterFunc(silence, func() {
		log.Print("the server is silent")
		conn.Close()
	})
	defer watchdog.Stop()
	exec := func(statements ...string) error {
		for _, statement := range statements {
			if _, err := conn.ExecSimpleQuery(statement); err != nil {
				return err
			}
			watchdog.Reset(silence)
		}
		return nil
	}

	setPrefetch := fmt.Sprint("SET jobwire.prefetch = ", prefetch)
	err = exec(setPrefetch, "LISTEN heartbeat", `LISTEN "jobs:emails"`)
	var waiting []job
	for stop := ctx.Done(); err == nil && (stop != nil || w.running > 0); {
		for ; ctx.Err() == nil && len(waiting) > 0 && w.running < concurrency; w.running++ {
			go func(j job) { w.finished <- outcome{j.Receipt, sendEmail(j)} }(waiting[0])
			waiting = waiting[1:]
		}
		select {
		case notification, open := <-pushed:
			if !open {
				return conn.Err()
			}
			watchdog.Reset(silence)
			if notification.Channel != "heartbeat" {
				var j job
				err = json.Unmarshal([]byte(notification.Extra), &j)
				waiting = append(waiting, j)
			}
		case first := <-w.finished:
			err = exec(w.settlements(first)...)
		case <-stop:
			stop = nil
			err = exec(`UNLISTEN "jobs:emails"`)
		}
	}
	if err != nil {
		return err
	}
	// Hands back the jobs that never started, so that they do not count as lost.
	return exec("SELECT release_all()")
}

// settlements gives the statements that report first, and every other job that has ended by now.
func (w *worker) settlements(first outcome) []string {
	outcomes := []outcome{first}
	for len(w.finished) > 0 {
		outcomes = append(outcomes, <-w.finished)
	}
	w.running -= len(outcomes)

	var statements, acks []string
	for _, o := range outcomes {
		if o.err == nil {
			acks = append(acks, quote(o.receipt))
		} else {
			fail := fmt.Sprintf("SELECT fail(%s, %s)", quote(o.receipt), quote(o.err.Error()))
			statements = append(statements, fail)
		}
	}
	if len(acks) > 0 {
		statements = append(statements, "SELECT ack_all(ARRAY["+strings.Join(acks, ",")+"])")
	}
	return statements
}

// quote makes a literal of any text. A statement must be UTF-8, with no NUL.
func quote(text string) string {
	return pq.QuoteLiteral(strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "?"))
}
