// Package fake serves the clouds' APIs on loopback, for tests.
package fake

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"sync"
	"sync/atomic"
)

// The only credentials that the servers take.
const (
	Token  = "t0ken-of-ours"
	KeyID  = "key-id"
	Secret = "s3cret-of-ours"
)

// Key returns the only private key that the servers take.
var Key = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// KeyPEM returns [Key] as text.
func KeyPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(Key())}))
}

// Listing is the cluster that every server reports, and the ways to misbehave.
// Instances 1 and 2 are on the first page, the second is empty, and 3 is on the
// last. All are under "mid" and "top".
type Listing struct {
	Busy  int  // Answer the second call with this status.
	Loop  bool // Make the last page lead back to the second.
	Calls atomic.Int32
}

type machine struct{ id, leaf, domain string }

var machines = []machine{{"1", "leaf1", "nvl1"}, {"2", "leaf1", "nvl1"}, {"3", "leaf2", ""}}

func (l *Listing) page(token string) (rows []machine, next string) {
	switch token {
	case "":
		return machines[:2], "second page"
	case "second page":
		return nil, "third/page"
	case "third/page":
		if l.Loop {
			next = "second page"
		}
		return machines[2:], next
	}
	panic("the client garbled page token " + token)
}

func (l *Listing) busy() bool { return l.Calls.Add(1) == 2 && l.Busy != 0 }

// admit answers a call that is not to be served. Like a careless server, it
// repeats a refused credential.
func (l *Listing) admit(w http.ResponseWriter, r *http.Request, authorized bool) bool {
	switch {
	case !authorized:
		http.Error(w, "refused: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	case l.busy():
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(l.Busy)
	default:
		return true
	}
	return false
}
