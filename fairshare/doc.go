// Package fairshare keeps the books of who is owed GPU time.
//
// # Model
//
// A [Ledger] holds a tree of groups, each with a share among its siblings. A
// group is entitled to its share of the pool's healthy capacity over a window,
// by default the last 7 days, and groups rank by usage over entitlement. The
// resource is whatever the caller counts, in whole units.
//
// A scheduler uses a ledger in this order:
//
//  1. [Ledger.Advance] at each event, and at [Ledger.NextStep] if work waits.
//  2. [Ledger.SetCapacity] when nodes come, go or fall sick.
//  3. [Ledger.Compare], or a [Line], to choose who goes next, and
//     [Ledger.Leads] to decide whether one group may evict another.
//  4. [Ledger.Start] when a run starts, and [Ledger.Settle] when it ends.
//  5. [Ledger.Publish] after a batch, if other goroutines read standings.
//
// # Guarantees
//
// Protected time is charged in advance, so a burst cannot outrun the books. A
// new group or a new share is no clean slate: the time before it is filled in
// from the parent's record. Memory grows with groups and open runs, never with
// finished ones.
//
// The books are integers, and depend only on the changes made and the clock:
// not on the processor, on how often time was advanced, or on whether a run was
// seen as it happened or entered afterwards. The package does no I/O of its own,
// starts no goroutine and never reads the clock. Times are durations since an
// epoch of the caller's choice, may be negative, and count in milliseconds.
//
// # Concurrency
//
// A ledger and its Lines have one owner. Any goroutine may call [Ledger.Report],
// [Ledger.View] and the methods of a [View], none of which takes a lock.
package fairshare
