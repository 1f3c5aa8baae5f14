package transport

import (
	"math/bits"
	"sync"

	"github.com/allot-sched/allot/transport/internal/core"
)

const (
	// Shorter messages are as cheap to allocate as to pool.
	minPooled = 4 << 10
	// Longer ones are allocated outside the lock, since clearing them would hold up short calls.
	maxInline = 1 << 20
)

// buffers holds recycled requests, by the bit length of their capacity. It only
// caches memory, and the garbage collector empties it.
var buffers [32]sync.Pool

func putBuffer(buf []byte) {
	if cap(buf) >= minPooled {
		buffers[bits.Len(uint(cap(buf)))].Put(&buf)
	}
}

// pooledBuffer returns n recycled bytes, or nil. Buffers that are too short are
// dropped, so each pool comes to hold the longest in use.
func pooledBuffer(n int) []byte {
	if n >= minPooled {
		if buf, ok := buffers[bits.Len(uint(n))].Get().(*[]byte); ok && cap(*buf) >= n {
			return (*buf)[:n]
		}
	}
	return nil
}

// buffer finds room for an incoming message, under the lock.
func (e *Endpoint) buffer(r *core.RPC, n int) []byte {
	c, isReply := r.Owner().(*call)
	if isReply && c.into != nil && cap(c.into) >= n {
		return c.into[:n]
	}
	if !isReply {
		if buf := pooledBuffer(n); buf != nil {
			return buf
		}
	}
	if n <= maxInline {
		return make([]byte, n)
	}
	go e.allocate(r, n)
	return nil
}

// allocate makes one buffer at a time, and only if it is still needed. Otherwise
// calls that are begun and cancelled in a rush could outrun the memory's books.
func (e *Endpoint) allocate(r *core.RPC, n int) {
	e.allocating.Lock()
	defer e.allocating.Unlock()
	e.mu.Lock()
	needed := r.Awaits(n)
	e.mu.Unlock()
	if needed {
		buf := make([]byte, n)
		now := e.lock()
		e.core.Supply(now, r, buf)
		e.flushAndUnlock(now)
	}
}
