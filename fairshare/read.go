package fairshare

import "io"

// Read is [Restore].
func Read(r io.Reader) (*Ledger, error) { return Restore(r) }
