package state

import (
	"encoding/base64"
	"errors"
	"time"

	"github.com/allot-sched/allot/examples/allot/internal/api"
	"github.com/allot-sched/allot/examples/allot/internal/nodeapi"
)

// Cluster is what there is only one of.
type Cluster struct {
	// Authority signs the nodes' certificates. It includes the private key.
	Authority   []byte `json:"authority,omitzero"`
	DefaultPool string `json:"default_pool,omitzero"`
	// Skew is how far the wall clock is ahead of engine time.
	Skew time.Duration `json:"skew,omitzero"`
	// BudgetFiles holds a digest of the budgets file that each pool last took.
	BudgetFiles map[string]string `json:"budget_files,omitzero"`
	// IDFloor is below every job id to come.
	IDFloor uint64 `json:"id_floor,omitzero"`
}

// Node is a machine that has joined.
type Node struct {
	Name string `json:"name"`
	// Key is what its certificate must match. It is empty for a node in the
	// server's own process.
	Key string `json:"key,omitzero"`
	// Machine has Pool and Address filled in. It is nil until the first report.
	Machine *nodeapi.Machine `json:"machine,omitzero"`
	// Hold is an operator's drain or cordon.
	Hold *api.Drain `json:"hold,omitzero"`
	// Down says that its runs were given up for lost.
	Down bool `json:"down,omitzero"`

	// Fault is the problem for which it drains by itself.
	Fault string `json:"fault,omitzero"`
	// Repair is the number of the repair under way, or zero.
	Repair uint64 `json:"repair,omitzero"`
	// Strikes are the times of recent repairs, and of faults that went away.
	Strikes       []time.Duration `json:"strikes,omitzero"`
	NeedsOperator bool            `json:"needs_operator,omitzero"`
}

// StrikeWindow is how long a strike counts against a node.
const StrikeWindow = 24 * time.Hour

// RecentStrikes returns the strikes that still count.
func (n *Node) RecentStrikes(now time.Duration) []time.Duration {
	strikes := n.Strikes
	for len(strikes) > 0 && now-strikes[0] > StrikeWindow {
		strikes = strikes[1:]
	}
	return strikes[:len(strikes):len(strikes)]
}

// Token is a stored token.
type Token struct {
	ID string `json:"id"`
	// Hash is the SHA-256 of the secret.
	Hash    []byte        `json:"hash"`
	User    string        `json:"user,omitzero"`
	Role    api.Role      `json:"role"`
	Groups  []string      `json:"groups,omitzero"`
	Note    string        `json:"note,omitzero"`
	Created time.Duration `json:"created"`
	Expires time.Duration `json:"expires,omitzero"`
}

// Expired reports whether the token's time is up.
func (t *Token) Expired(now time.Duration) bool { return t.Expires != 0 && now >= t.Expires }

// AuditEntry is one line of the audit log. They are numbered from 1.
type AuditEntry struct {
	Number uint64        `json:"number"`
	At     time.Duration `json:"at"`
	Actor  string        `json:"actor"`
	Action string        `json:"action"`
	Object string        `json:"object"`
	Detail string        `json:"detail,omitzero"`
}

// Digest is the start of a hash.
type Digest [16]byte

// MarshalText implements encoding.TextMarshaler.
func (d Digest) MarshalText() ([]byte, error) {
	return base64.RawURLEncoding.AppendEncode(nil, d[:]), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Digest) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil || len(raw) != len(d) {
		return errors.New("a digest is malformed")
	}
	*d = Digest(raw)
	return nil
}

// Receipt remembers a submission that had an idempotency key.
type Receipt struct {
	// Key covers the user and the key, and Body what was asked for.
	Key  Digest        `json:"key"`
	Body Digest        `json:"body"`
	Seq  uint64        `json:"seq"`
	Jobs int           `json:"jobs"`
	At   time.Duration `json:"at"`
}

// Receipts are kept for a day, but no more than so many.
const (
	receiptLife  = 24 * time.Hour
	keptReceipts = 1_000_000
)

// Receipt returns the receipt with that key, or nil.
func (s *State) Receipt(key Digest) *Receipt { return s.receiptByKey[key] }

func (s *State) addReceipt(r *Receipt) {
	for len(s.receipts) > 0 && (len(s.receipts) >= keptReceipts || r.At-s.receipts[0].At > receiptLife) {
		delete(s.receiptByKey, s.receipts[0].Key)
		s.receipts = s.receipts[1:]
	}
	s.receipts = append(s.receipts, r)
	s.receiptByKey[r.Key] = r
}
