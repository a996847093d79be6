//go:build secure

package clients

import (
	"net/url"
	"testing"
)

func TestSecureLogin(t *testing.T) {
	db := open(t, serverURL)
	equal(t, column[string](t, db, "SELECT current_user"), []string{"jobwire"})
	enqueue(t, db, 1)
	hasStatuses(t, db, "ready")
}

func TestSecureRefusalOfAWrongPassword(t *testing.T) {
	wrong, err := url.Parse(serverURL)
	check(t, err)
	wrong.User = url.UserPassword(wrong.User.Username(), "wrong")
	failsWith(t, open(t, wrong.String()).Ping(), "28P01")
}
