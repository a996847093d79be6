// Producer enqueues emails in one statement: producer [count]
//
// lib/pq insists on TLS unless JOBWIRE_URL or PGSSLMODE says otherwise.
package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/lib/pq"
)

type email struct {
	To string `json:"to"`
}

func main() {
	count := 10
	if len(os.Args) > 1 {
		var err error
		if count, err = strconv.Atoi(os.Args[1]); err != nil || count < 0 {
			log.Fatal("usage: producer [count]")
		}
	}
	url := os.Getenv("JOBWIRE_URL")
	if url == "" {
		url = "postgres://app@127.0.0.1:7432/jobs?sslmode=disable"
	}
	if err := enqueue(url, count); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("enqueued %d jobs\n", count)
}

func enqueue(url string, count int) error {
	payloads := make([]string, count)
	for i := range payloads {
		payload, err := json.Marshal(email{To: fmt.Sprintf("user%d@example.com", i+1)})
		if err != nil {
			return err
		}
		payloads[i] = string(payload)
	}

	db, err := sql.Open("postgres", url)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(
		"INSERT INTO jobs (queue, type, payload) SELECT 'emails', 'email', unnest($1::jsonb[])",
		pq.Array(payloads))
	return err
}
