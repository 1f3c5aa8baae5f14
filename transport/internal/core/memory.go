package core

// requestCost is charged for the state of each request, and its handler's stack.
const requestCost = 4096

// memory keeps the books of what incoming messages hold.
//
// Kinds of message may fill the budget to different marks. Long ones stop short
// of the top, so that short ones always get in, and requests stop short of
// replies, so that handlers which hold requests can finish calls of their own.
type memory struct {
	limit, peerLimit int64

	used    int64
	heads   int64 // The part of used that holds the start of messages not yet admitted.
	replies int64 // Replies not yet acknowledged, which are not part of used.
}

// Marks, in sixteenths of the limit. The longest message is at most four.
const (
	headsMark        = 1
	longRequestMark  = 10
	longReplyMark    = 14
	shortRequestMark = 15
	shortReplyMark   = 16

	shortMessage = 16 << 10
)

func (b *memory) fits(r *RPC, n int64) bool {
	mark, peerLimit := int64(shortRequestMark), b.peerLimit
	switch long := r.in.length > shortMessage; {
	case r.caller && long:
		mark = longReplyMark
	case r.caller:
		mark = shortReplyMark
	case long:
		mark, peerLimit = longRequestMark, peerLimit-peerLimit/8
	}
	return b.used+n <= b.limit/16*mark && (r.caller || r.session.memory+n <= peerLimit)
}

// admitsRequest reports whether there is room to take note of another request.
// Requests that wait are held to a quarter of the room, or they could leave none for any
// to finish. A peer that does not collect its replies must wait as well.
func (b *memory) admitsRequest(s *session) bool {
	waiting := int64(len(s.requests)) * requestCost
	return b.used+requestCost <= b.limit/16*shortRequestMark && s.memory+requestCost <= b.peerLimit &&
		waiting < b.peerLimit/4 && s.replies <= b.peerLimit && (b.replies <= b.limit || s.replies <= shortMessage)
}

func (b *memory) charge(r *RPC, n int64) {
	b.used += n
	r.in.charged += n
	if r.in.payer != nil {
		r.in.payer.memory += n
	}
}

func (b *memory) open(r *RPC) {
	if !r.caller {
		r.in.payer = r.session
		b.charge(r, requestCost)
	}
}

// admitHead reserves room for a message's unscheduled bytes, if there is any.
func (b *memory) admitHead(r *RPC, size int) bool {
	n := int64(size)
	if b.heads+n > b.limit/16*headsMark || !b.fits(r, n) || r.session.heads+n > b.peerLimit/16*headsMark {
		return false
	}
	b.charge(r, n)
	b.heads += n
	r.session.heads += n
	r.in.head = n
	return true
}

func (b *memory) dropHead(r *RPC) {
	if n := r.in.head; n > 0 {
		b.charge(r, -n)
		b.heads -= n
		r.session.heads -= n
		r.in.head = 0
	}
}

// admit reserves room for a whole message, if there is any.
func (b *memory) admit(r *RPC) bool {
	if r.in.admitted = r.in.length == 0 || b.fits(r, int64(r.in.length)); r.in.admitted {
		b.charge(r, int64(r.in.length))
	}
	return r.in.admitted
}

func (b *memory) addReply(s *session, n int) {
	b.replies += int64(n)
	s.replies += int64(n)
}

// release returns what an incoming message holds, which another may be waiting for.
func (c *Core) release(r *RPC) {
	c.memory.dropHead(r)
	c.memory.charge(r, -r.in.charged)
	c.granter.stale = c.granter.stale || len(c.granter.ranking) > 0
}
