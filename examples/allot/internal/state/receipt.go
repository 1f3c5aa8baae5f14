package state

import (
	"encoding/base64"
	"errors"
	"time"
)

// keptReceipts bounds the receipts, whatever their age.
const keptReceipts = 1_000_000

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

// Receipt returns the receipt with that key, or nil.
func (s *State) Receipt(key Digest) *Receipt { return s.receiptByKey[key] }

func (s *State) addReceipt(r *Receipt) {
	if len(s.receipts) >= keptReceipts {
		s.dropReceipt()
	}
	s.receipts = append(s.receipts, r)
	s.receiptByKey[r.Key] = r
}

func (s *State) hasReceiptBefore(t time.Duration) bool {
	return len(s.receipts) > 0 && s.receipts[0].At < t
}

func (s *State) dropReceipt() {
	delete(s.receiptByKey, s.receipts[0].Key)
	s.receipts = s.receipts[1:]
}
